"""The log that the service reads and writes: its protocol, Kafka, and one in memory."""
