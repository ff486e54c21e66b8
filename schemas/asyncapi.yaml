asyncapi: 3.0.0
info:
  title: streamfuse
  version: "1"
  description: >
    Reads one topic of detections for each source and publishes one topic of fused frames.
    A value is a msgpack map or a JSON object. The schemas describe the JSON form; where they
    allow a base64 string, msgpack has `bin`. The settings file names the topics.
defaultContentType: application/msgpack
channels:
  detections:
    address: "{sourceTopic}"
    parameters:
      sourceTopic: {description: "The setting sources.NAME.topic."}
    messages:
      detections:
        payload: {$ref: detections.schema.json}
        headers: {$ref: "#/components/schemas/trace"}
        bindings:
          kafka:
            key: {type: string, description: The stream. Optional.}
  fused:
    address: "{outputTopic}"
    parameters:
      outputTopic: {description: The setting output.topic.}
    messages:
      fused:
        payload: {$ref: fused.schema.json}
        headers: {$ref: "#/components/schemas/trace"}
        bindings:
          kafka:
            key: {type: string, description: The stream.}
  deadLetters:
    address: "{group}.dead-letters"
    parameters:
      group: {description: The setting kafka.group.}
    messages:
      deadLetter:
        contentType: application/octet-stream
        description: The key and value of a bad record.
        headers:
          type: object
          required: [source, reason, topic, partition, offset, error]
          additionalProperties: {type: string}
components:
  schemas:
    trace:
      type: object
      description: Optional. Those that the setting output.headers lists are passed on.
      properties:
        traceparent: {type: string}
        tracestate: {type: string}
        baggage: {type: string}
        b3: {type: string}
      patternProperties:
        "^[Xx]-[Bb]3-": {type: string}
operations:
  receiveDetections:
    action: receive
    channel: {$ref: "#/channels/detections"}
  sendFused:
    action: send
    channel: {$ref: "#/channels/fused"}
  sendDeadLetters:
    action: send
    channel: {$ref: "#/channels/deadLetters"}
