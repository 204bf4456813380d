// A group that goes through 14 generations and is left with a lag of 40, a producer that gets over an error, and
// transactions that end in each way. Its argument is added to the name of each.

import { client, ctl, producerOf } from "./kafka.js";

const [group, reader, writer, transactionalId] = ["billing", "reader", "writer", "shop"].map(
  (name) => name + (process.argv[2] ?? ""),
);
const retry = { initialRetryTime: 10, retries: 20 };
const records = (topic, count) => ({
  topic,
  messages: Array.from({ length: count }, (_, index) => ({ value: `${index}` })),
});

function next(consumer, event) {
  return new Promise((resolve) => {
    const remove = consumer.on(consumer.events[event], () => resolve(remove()));
  });
}

async function transact() {
  const producer = await producerOf(client(writer, { retry }), {
    transactionalId,
    idempotent: true,
    maxInFlightRequests: 1,
  });
  for (const end of ["commit", "commit", "commit", "abort", "expire"]) {
    const transaction = await producer.transaction();
    await transaction.send(records("invoices", 1));
    await (end === "expire" ? ctl(["expire-transaction", transactionalId]) : transaction[end]());
  }
  await producer.disconnect();
}

await transact();
const producer = await producerOf(client(writer, { retry }));
const consumer = client(reader, { retry }).consumer({ groupId: group, heartbeatInterval: 10, maxWaitTimeInMs: 20 });
await consumer.connect();
await consumer.subscribe({ topic: "orders", fromBeginning: true });
await consumer.run({ eachBatch: async () => {} });
// An eviction takes two generations, one of them empty.
for (let round = 1; round <= 12; round++) {
  await Promise.all([next(consumer, "COMMIT_OFFSETS"), producer.send(records("orders", 5))]);
  await Promise.all([next(consumer, "GROUP_JOIN"), ctl([round === 6 ? "evict" : "rebalance", group])]);
}
consumer.pause([{ topic: "orders" }]);
await next(consumer, "FETCH");
await ctl("rule error NOT_LEADER_OR_FOLLOWER api=Produce times=2");
for (let batch = 0; batch < 8; batch++) await producer.send(records("orders", 5));
// It ends without a LeaveGroup, as a consumer that is stuck would.
process.exit(0);
