"""The use of aiokafka that the service, the publisher and the commands share."""
