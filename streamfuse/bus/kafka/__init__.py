"""Apache Kafka. Nothing outside this folder imports aiokafka."""
