apiVersion: v2
name: streamfuse
description: Fuses the detections of several object detectors, live from Kafka.
type: application
version: 0.1.0
appVersion: "0.1.0"
kubeVersion: ">=1.27.0-0"
