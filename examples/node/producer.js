// Publishes a made-up person who walks across the image, as schemas/detections.schema.json says.
import { parseArgs } from 'node:util'
import { Producer, stringSerializers } from '@platformatic/kafka'

const { values: options } = parseArgs({
  options: {
    servers: { type: 'string', default: 'localhost:9092' },
    topic: { type: 'string', default: 'detections.node' },
    stream: { type: 'string', default: 'dock-east' },
    frames: { type: 'string', default: '30' }
  }
})

// Replace this with your detector. A box is x1, y1, x2, y2.
function detect (frame) {
  const left = 100 + 4 * frame
  return { boxes: [[left, 50, left + 80, 250]], scores: [0.9], labels: ['person'] }
}

const producer = new Producer({
  clientId: 'example-detector',
  bootstrapBrokers: options.servers.split(','),
  serializers: stringSerializers
})
try {
  for (let frame = 0; frame < Number(options.frames); frame++) {
    const message = { stream: options.stream, frame, width: 640, height: 480, ...detect(frame) }
    // The key keeps a stream on one partition, and so in order.
    const record = { topic: options.topic, key: options.stream, value: JSON.stringify(message) }
    await producer.send({ messages: [record] })
  }
} finally {
  await producer.close()
}
