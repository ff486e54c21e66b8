"""A real Prometheus with the Compose file's settings, in which a minute lasts a second."""

import json
import re
import urllib.parse
import urllib.request
from contextlib import contextmanager

import yaml

from tests.deploy.programs import DEPLOY, RULES, program, running, until
from tests.kafka.broker import free_port

_direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class Prometheus:
    def __init__(self, address):
        self._address = address

    def query(self, text):
        url = f"http://{self._address}/api/v1/query?{urllib.parse.urlencode({'query': text})}"
        with _direct.open(url, timeout=30) as response:
            found = json.load(response)["data"]["result"]
        return [each["metric"] for each in found if each["value"][1] != "NaN"]

    def has(self, text):
        try:
            return bool(self.query(text))
        except OSError:
            return False

    def firing(self):
        found = self.query('ALERTS{alertstate="firing"}')
        return {
            (each["alertname"].removeprefix("Streamfuse"), each.get("source")) for each in found
        }


@contextmanager
def scraping(target, folder):
    settings = yaml.safe_load((DEPLOY / "compose/prometheus.yaml").read_text())
    settings["global"] = {"scrape_interval": "500ms", "evaluation_interval": "500ms"}
    settings["scrape_configs"][0]["static_configs"] = [{"targets": [target]}]
    (folder / "prometheus.yml").write_text(yaml.safe_dump(settings))
    (folder / "rules.yaml").write_text(re.sub(r"(?<=[ \[])(\d+)m\b", r"\1s", RULES.read_text()))
    address, log = f"127.0.0.1:{free_port()}", folder / "prometheus.log"
    flags = f"--config.file={folder}/prometheus.yml", f"--storage.tsdb.path={folder}/series"
    with running([program("prometheus"), *flags, f"--web.listen-address={address}"], log):
        server = Prometheus(address)
        until(lambda: server.has("up == 1"), log.read_text)
        yield server
