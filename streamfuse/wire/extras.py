"""Libraries that few deployments need."""

from importlib.util import find_spec

from streamfuse.core.errors import InputError

# By extra, the package that it installs.
_PACKAGES = {"avro": "fastavro", "msk": "aws_msk_iam_sasl_signer", "protobuf": "google.protobuf"}


def require(extra: str, wanted_for: str) -> None:
    package = _PACKAGES[extra]
    if not (find_spec(package.partition(".")[0]) and find_spec(package)):
        raise InputError(f"{wanted_for} needs a further library: pip install 'streamfuse[{extra}]'")
