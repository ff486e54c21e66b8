"""The settings of logins, which the service and a `Publisher` share."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    SecretStr,
    ValidationError,
    model_validator,
)

from streamfuse.core.errors import InputError

_WITH_PASSWORD = {"username"}, {"password", "password_file"}
# By mechanism, the settings that it needs, and those that it may have.
_MECHANISMS = {
    "OAUTHBEARER": (
        {"token_url", "client_id"},
        {"client_secret", "client_secret_file", "scope", "extensions", "ca_file"},
    ),
    "AWS_MSK_IAM": ({"region"}, set()),
}


def _url(url: str) -> str:
    # Neither error quotes it, since it may hold a secret.
    try:
        parts = urlsplit(url)
        whole = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        whole = False
    if not (whole and url.isascii() and url.isprintable() and " " not in url):
        raise ValueError("give a URL that starts with https:// or http://")
    if "@" in parts.netloc:
        raise ValueError("leave the login out of the URL, and give it in the settings beside it")
    return url


Url = Annotated[str, AfterValidator(_url)]


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, coerce_numbers_to_str=True, hide_input_in_errors=True
    )

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> Self:
        try:
            return cls.model_validate(given)
        except ValidationError as error:
            first = error.errors()[0]
            where = ".".join(map(str, [cls.__name__.lower(), *first["loc"]]))
            raise InputError(f"{where}: {first['msg'].removeprefix('Value error, ')}") from None

    def secret(self, name: str) -> str:
        """The setting `name`, or what its file holds now, so that a secret can be rotated."""
        given, file = getattr(self, name), getattr(self, f"{name}_file")
        if file is None:
            return str(given.get_secret_value()) if given else ""
        try:
            return str(file.read_text(encoding="utf-8-sig")).rstrip("\r\n")
        except (OSError, UnicodeDecodeError) as error:
            cause = error.strerror if isinstance(error, OSError) else "it is not UTF-8 text"
            raise InputError(f"{file}: cannot read the {name.replace('_', ' ')}: {cause}") from None

    def _needs_secret(self, name: str) -> None:
        if (getattr(self, name) is None) == (getattr(self, f"{name}_file") is None):
            raise ValueError(f"give one of `{name}` and `{name}_file`")


class Tls(Section):
    """Encryption of the connections to Kafka.

    Attributes:
        ca_file: the authority to trust, in place of the system's.
        cert_file, key_file, key_password, key_password_file: for mutual TLS.
    """

    ca_file: Path | None = None
    cert_file: Path | None = None
    key_file: Path | None = None
    key_password: SecretStr | None = None
    key_password_file: Path | None = None


class Sasl(Section):
    """The login to Kafka.

    Attributes:
        mechanism: how to log in.
        username, password, password_file: for PLAIN and SCRAM.
        token_url, client_id, client_secret, client_secret_file, scope: for OAUTHBEARER.
        extensions: sent to the broker with each token, such as `logicalCluster`.
        ca_file: the authority of `token_url`, in place of the system's.
        region: for AWS_MSK_IAM.
    """

    mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER", "AWS_MSK_IAM"]
    username: str | None = None
    password: SecretStr | None = None
    password_file: Path | None = None
    token_url: Url | None = None
    client_id: str | None = None
    client_secret: SecretStr | None = None
    client_secret_file: Path | None = None
    scope: str | None = None
    extensions: dict[str, str] | None = None
    ca_file: Path | None = None
    region: str | None = None

    @model_validator(mode="after")
    def _fits_its_mechanism(self) -> Self:
        needed, optional = _MECHANISMS.get(self.mechanism, _WITH_PASSWORD)
        given = {name for name, value in self if value is not None} - {"mechanism"}
        if spare := given - needed - optional:
            raise ValueError(f"{self.mechanism} takes no `{min(spare)}`")
        if lacking := needed - given:
            raise ValueError(f"{self.mechanism} needs `{min(lacking)}`")
        for name in optional & {"password", "client_secret"}:
            self._needs_secret(name)
        return self


class SchemaRegistry(Section):
    """Where Avro schemas are looked up.

    Attributes:
        url: the registry's address.
        username, password, password_file: its login, if it has one.
        ca_file: its authority, in place of the system's.
    """

    url: Url
    username: str | None = None
    password: SecretStr | None = None
    password_file: Path | None = None
    ca_file: Path | None = None

    @model_validator(mode="after")
    def _login_is_whole(self) -> Self:
        if self.username is not None:
            self._needs_secret("password")
        elif self.password or self.password_file:
            raise ValueError("a password needs a `username`")
        return self
