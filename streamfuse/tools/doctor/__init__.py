"""Samples the sources' topics, and says what to set. Only `sampling` talks to Kafka."""
