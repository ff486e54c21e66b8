"""The errors that a user can act on. Each message names the place, the value and the way out."""


class StreamfuseError(Exception):
    """The base of every error that streamfuse raises on purpose."""


class InputError(StreamfuseError, ValueError):
    """Detections, a file, a model or a setting that cannot be used."""


class BusError(StreamfuseError):
    """Kafka failed in a way that may pass, so the service restores and goes on."""


class RefusedError(BusError):
    """Kafka answered, and will not do what the settings ask: a login, a right or a topic."""


class DeniedError(RefusedError):
    """The user that we log in as lacks an ACL."""
