"""A token endpoint and a Schema Registry on loopback."""

import base64
import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote

SECRET = "correct horse:battery"


class Server:
    """While `failing` is a status, that is its answer to everything."""

    def __init__(self):
        self.failing, self.asked, owner = None, [], self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                form = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
                login = base64.b64decode(self.headers.get("Authorization", "")[6:]).decode()
                owner.asked.append(self.path)
                if owner.failing:
                    status, answer = owner.failing, {}
                else:
                    status, answer = owner.answer(self.path, login, dict(parse_qsl(form)))
                self.send_response(status)
                self.send_header("Location", "/moved")
                self.end_headers()
                self.wfile.write(json.dumps(answer).encode())

            do_POST = do_GET

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    def close(self):
        self._server.shutdown()
        self._server.server_close()


class TokenEndpoint(Server):
    """Its tokens are unsigned, which Apache Kafka's own validator takes until they expire."""

    def __init__(self, seconds):
        super().__init__()
        self.seconds, self.tokens, self.age = seconds, [], 0
        self.sasl = {"mechanism": "OAUTHBEARER", "token_url": f"{self.url}/token"}
        self.sasl |= {"client_id": "admin", "client_secret": SECRET, "scope": "kafka"}

    def answer(self, _, login, form):
        if [*map(unquote, login.split(":"))] != ["admin", SECRET]:
            return 401, {"error": "invalid_client", "error_description": login}
        assert form == {"grant_type": "client_credentials", "scope": "kafka"}
        made = time.time() - self.age
        parts = {"alg": "none"}, {"sub": "admin", "iat": made - 1, "exp": made + self.seconds}
        encoded = [base64.urlsafe_b64encode(json.dumps(part).encode()).decode() for part in parts]
        self.tokens.append(".".join([*(each.rstrip("=") for each in encoded), ""]))
        return 200, {"access_token": self.tokens[-1], "expires_in": self.seconds}


class SchemaRegistry(Server):
    """`answers` goes by path."""

    def __init__(self, answers):
        super().__init__()
        self.answers = answers
        self.settings = {"url": self.url, "username": "reader", "password": SECRET}

    def answer(self, path, login, _):
        if login != f"reader:{SECRET}":
            return 401, {"error_code": 401}
        return (200, self.answers[path]) if path in self.answers else (404, {"error_code": 40403})
