// What the KafkaJS programs share. KAFKAJS is the folder of the release to load.
const { Kafka, Partitioners, logLevel } = /** @type {import('kafkajs')} */ (require(process.env.KAFKAJS ?? 'kafkajs'))

const kafka = new Kafka({
  brokers: (process.env.KAFKA_BOOTSTRAP_SERVERS ?? '').split(','),
  logLevel: logLevel.ERROR,
  retry: { retries: 20, maxRetryTime: 1000 },
})

/** @param {unknown} why */
function fail(why) {
  console.error(why)
  process.exit(1)
}

/** @param {() => Promise<void>} test */
exports.run = (test) => {
  setTimeout(() => fail('timed out'), 120_000)
  test().then(() => process.exit(0), fail)
}

/** @param {string[]} orders */
exports.send = async (orders) => {
  const producer = kafka.producer({ createPartitioner: Partitioners.DefaultPartitioner })
  await producer.connect()
  for (const value of orders) await producer.send({ topic: 'orders', messages: [{ value }] })
  await producer.disconnect()
}

/** @param {import('kafkajs').ConsumerRunConfig} config */
exports.startConsumer = async (config) => {
  const consumer = kafka.consumer({ groupId: 'billing', sessionTimeout: 10_000, maxWaitTimeInMs: 200 })
  consumer.on(consumer.events.CRASH, ({ payload }) => payload.restart || fail(payload.error))
  await consumer.connect()
  await consumer.subscribe({ topic: 'orders', fromBeginning: true })
  await consumer.run(config)
  return consumer
}
