// A group's member reads ten orders and commits after each. It must not stop for good.
const { setTimeout: sleep } = require('node:timers/promises')
const { run, send, startConsumer } = require('./support.cjs')

run(async () => {
  const orders = Array.from({ length: 10 }, (_, n) => `order-${n}`)
  await send(orders)
  const missing = new Set(orders)
  const consumer = await startConsumer({
    autoCommitThreshold: 1,
    eachMessage: async ({ message }) => {
      await sleep(50)
      missing.delete(String(message.value))
    },
  })
  while (missing.size > 0) await sleep(20)
  await consumer.disconnect().catch(console.error)
})
