from tests.service.conftest import closing, on_kafka

__all__ = ["closing", "on_kafka"]
