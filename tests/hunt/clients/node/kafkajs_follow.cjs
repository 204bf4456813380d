// A consumer follows the topic, without committing, while orders are written one by one. It must see them all.
const { setTimeout: sleep } = require('node:timers/promises')
const { run, send, startConsumer } = require('./support.cjs')

run(async () => {
  const orders = Array.from({ length: 40 }, (_, n) => `order-${n}`)
  const missing = new Set(orders)
  const consumer = await startConsumer({
    autoCommit: false,
    eachMessage: async ({ message }) => void missing.delete(String(message.value)),
  })
  await send(orders)
  while (missing.size > 0) await sleep(20)
  await consumer.disconnect().catch(console.error)
})
