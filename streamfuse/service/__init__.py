"""The Kafka service: settings, the bus, checkpoints, metrics and probes around the engine."""
