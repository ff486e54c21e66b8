"""Names a stream that is given as a URL: by what selects the camera, and without its secrets.

A name depends on the URL alone, so that all sources, replicas and restarts agree on it.

  - Dropped: the login, and parameters named as credentials, also in the path; a value of 8
    characters or more that is named as a key, a signature or a time; any other token-like value of
    64 characters or more, or of 16 beside a parameter that names the camera.
  - Shown: a short value that is named as a camera, and any number of up to three digits.
  - All else becomes one `digest=` of ten hex digits.

So a URL needs an alias if a dropped value selects its camera, or if its digest covers a token that
changes or a password weak enough to be guessed from it.
"""

import re
from collections.abc import Iterable
from hashlib import sha256
from urllib.parse import unquote

# A name and a value. A lone word is a value, since it may be a token.
Parameter = tuple[str, str]

_URL = re.compile(r"([\w+.-]+://[^?]*)(?:\?(.*))?", re.DOTALL)
# A password may hold any character, so a login is whatever is not a host and comes before an @.
_HOST = r"(?:[\w.-]*|\[[\w:.%]*\])(?::\d+)?(?:/|\?[\w.-]+=)"
_LOGIN = re.compile(rf"(?<=://)(?!{_HOST})(?:(?!://).)*?@(?=[^@/?]*(?:[/?]|$))", re.DOTALL)
_CREDENTIAL = "token|password|passwd|passphrase|pwd|secret|credential|signature|sessionid|username"
# Some recorders take their login in the path, as in /user=admin_password=x_channel=1.sdp.
_IN_PATH = re.compile(
    rf"(?<=[/&;#_])(?:[a-z]*(?:{_CREDENTIAL})|user|pass)=.*?(?:[&;]|_(?=[a-z]+=)|(?=/)|$)", re.I
)
_SECRET = re.compile(
    rf"{_CREDENTIAL}|nonce|expir|\b(?:auth|jwt|pass|pw|pin|user|usr|login|amz|goog)\b"
)
_SUSPECT = re.compile(
    r"(?:key|sig|sign|hash|hmac|ticket|session|policy|time|timestamp|date|pass|pw|auth)\b"
    r"|\b(?:auth\w+|sid|code|exp|ts|st|t|e)\b"
)
_CAMERA = re.compile(
    r"chan|cam|stream|source|device|sensor|serial|profile|track|monitor|subtype"
    r"|\b(?:ch|chn|dev|src|sn|mac|name|id|uid|uuid|guid)\b"
)
_WORD_BREAK = re.compile(r"[^A-Za-z]+|(?<=[a-z])(?=[A-Z])")
_OPAQUE = re.compile(r"[\w+/=.~*,-]*", re.ASCII)
_SHOWN = re.compile(r"[\w.-]{1,24}=[\w.-]{1,15}", re.ASCII)
# The lengths from which a value is a token: under a suspect name, beside a camera, and anywhere.
_SUSPECT_TOKEN, _LIKELY_TOKEN, _SURE_TOKEN = 8, 16, 64
_DIGEST = "digest"
# A URL ends at a space, unless that may be in a password.
_IN_TEXT = re.compile(r"://(?:[^\s:/]*+(?:/\S*+)?(?=\s)|.*)", re.DOTALL)
_PARAMETER = re.compile(r"(?<=[?&;#])([^=&;#?\s]*)(?:=([^&;#\s]*))?[&;]?")
# In a link to an image, these select the frame.
_MOMENT = re.compile(r"(?:time|timestamp|date|ts|t)\b")
_SECRET_FIELD = re.compile(
    rf"(?:{_CREDENTIAL}|authorization|cookie|(?:api|access|private|secret) ?key|\b(?:auth|jwt))s?$"
)


def without_query(stream: str) -> str:
    return url[1] if (url := _URL.fullmatch(stream)) else stream


def without_secrets(stream: str) -> str:
    """Secrets are dropped. Any other parameter is shown if it is harmless, or else digested."""
    address, parameters = _split(stream)
    words = {name: _words(name) for name, _ in parameters}
    open_names = {name for name, said in words.items() if not _SECRET.search(said)}
    suspects = {name for name in open_names if _SUSPECT.search(words[name])}
    cameras = {name for name in open_names - suspects if _CAMERA.search(words[name])}
    shown: list[str] = []
    hidden: list[str] = []
    for name, value in sorted(parameters):
        least = _SUSPECT_TOKEN if name in suspects else _LIKELY_TOKEN if cameras else _SURE_TOKEN
        is_token = len(value) >= least and (name in suspects or _OPAQUE.fullmatch(value))
        if name == _DIGEST and re.fullmatch("[0-9a-f]{10}", value):
            shown.append(f"{name}={value}")  # A name stays as it is when it is read again.
        elif name in cameras or (name in open_names and not is_token):
            harmless = name in cameras or (value.isdigit() and len(value) <= 3)
            text = f"{name}={value}"
            (shown if harmless and _SHOWN.fullmatch(text) else hidden).append(text)
    if hidden:
        shown.append(f"{_DIGEST}={sha256('&'.join(hidden).encode()).hexdigest()[:10]}")
    return f"{address}?{'&'.join(sorted(shown))}" if shown else address


def without_credentials(text: str) -> str:
    """Its URLs lose their logins and tokens and nothing else, so they still lead somewhere."""
    return _IN_TEXT.sub(lambda url: _without_credentials(url[0]), text)


def _without_credentials(url: str) -> str:
    address = re.split("[?#]", url := _LOGIN.sub("", url), maxsplit=1)[0]
    query = url[len(address) :]
    kept = _PARAMETER.sub(lambda found: "" if _is_credential(found) else found[0], query)
    return _IN_PATH.sub("", address) + (query if kept == query else kept.rstrip("?&;#"))


def _is_credential(parameter: re.Match[str]) -> bool:
    name, value = (parameter[1], unquote(parameter[2])) if parameter[2] else ("", parameter[1])
    said = _words(name)
    suspect = _SUSPECT.search(said) and not _MOMENT.match(said) and len(value) >= _SUSPECT_TOKEN
    token = len(value) >= _SURE_TOKEN and _OPAQUE.fullmatch(value)
    nested = "://" in value and (_LOGIN.search(value) or "=" in value)
    return bool(_SECRET.search(said) or suspect or token or nested)


def names_a_secret(field: str) -> bool:
    return bool(_SECRET_FIELD.search(_words(field).strip()))


def _words(name: str) -> str:
    return _WORD_BREAK.sub(" ", name).lower()


def _split(stream: str) -> tuple[str, set[Parameter]]:
    if not (url := _URL.fullmatch(stream := _LOGIN.sub("", stream))):
        return stream, set()
    parameters = set()
    for pair in filter(None, re.split("[&;#]", url[2] or "")):
        name, _, value = pair.partition("=")
        value = _LOGIN.sub("", unquote(value))
        parameters.add((name, value) if value.strip("=") else ("", pair))
    return _IN_PATH.sub("", url[1]), parameters


class Aliases:
    """Finds the alias for a stream. One for a URL needs only some of that URL's parameters."""

    def __init__(self, aliases: Iterable[str]) -> None:
        self._exact = dict.fromkeys(aliases)
        self._by_address: dict[str, list[tuple[set[Parameter], str]]] = {}
        for alias in self._exact:
            address, parameters = _split(alias)
            self._by_address.setdefault(address, []).append((parameters, alias))

    def find(self, stream: str) -> str | None:
        """Of those that fit the stream or its name, the one with the most parameters."""
        if stream in self._exact:
            return stream
        address, parameters = _split(stream)
        parameters |= _split(without_secrets(stream))[1]
        fitting = [each for each in self._by_address.get(address, ()) if each[0] <= parameters]
        return max(fitting, key=lambda each: len(each[0]))[1] if fitting else None
