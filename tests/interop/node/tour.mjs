// The tour, with KafkaJS.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { setTimeout as sleep } from "node:timers/promises";

import kafkajs from "kafkajs";

import { security } from "./security.mjs";

const topic = "tour";
const partitions = 4;
const kafka = new kafkajs.Kafka({ brokers: process.env.KAFKA_BOOTSTRAP_SERVERS.split(","), ...security() });
const producerOptions = { idempotent: true, createPartitioner: kafkajs.Partitioners.DefaultPartitioner };

const range = (from, to) => Array.from({ length: to - from }, (_, index) => from + index);
const seen = range(0, partitions).map(() => []);

function ctl(...words) {
  execFileSync(process.env.MOOTLOG, ["ctl", ...words.map(String)], { stdio: "inherit" });
}

// Says that something went wrong which Kafka allows. The tour's own faults must cause nothing of the kind.
function recovered(error) {
  if (error instanceof assert.AssertionError) throw error;
  console.log(`recovered: ${error}`);
}

async function until(what, done) {
  const deadline = Date.now() + 60_000;
  while (!(await done())) {
    assert(Date.now() < deadline, `gave up waiting for ${what}`);
    await sleep(50);
  }
}

// A member commits after each batch that it has handled. When its coordinator dies, KafkaJS uses up its retries,
// restarts the member and repeats what it could not commit, so `handled` has the last offset seen in each partition.
async function join(handled) {
  const consumer = kafka.consumer({
    groupId: "tourists",
    sessionTimeout: 6000,
    heartbeatInterval: 500,
    maxWaitTimeInMs: 200,
    metadataMaxAge: 1000,
    retry: { retries: 4, initialRetryTime: 100, maxRetryTime: 500 },
  });
  const member = { consumer, assigned: [] };
  consumer.on(consumer.events.GROUP_JOIN, ({ payload }) => {
    member.assigned = payload.memberAssignment[topic] ?? [];
  });
  await consumer.connect();
  await consumer.subscribe({ topic, fromBeginning: true });
  await consumer.run({
    eachMessage: async ({ partition, message }) => {
      if (Number(message.offset) > (handled[partition] ?? -1)) {
        handled[partition] = Number(message.offset);
        seen[partition].push(Number(message.value));
      }
    },
  });
  return member;
}

// One send for each partition. When KafkaJS retries a send, it skips the brokers that have answered, and so loses
// the records of a partition that has moved to one of them.
async function write(producer, from, to) {
  for (const partition of range(0, partitions)) {
    const numbers = range(from, to).filter((number) => number % partitions === partition);
    await producer.send({ topic, messages: numbers.map((number) => ({ value: String(number), partition })) });
  }
}

async function read(total) {
  await until(`${total} records`, () => seen.flat().length >= total);
  const expected = seen.map((_, partition) => range(0, total).filter((number) => number % partitions === partition));
  assert.deepEqual(seen, expected);
}

async function committed(admin, groupId) {
  const [{ partitions }] = await admin.fetchOffsets({ groupId, topics: [topic] });
  return partitions.toSorted((a, b) => a.partition - b.partition).map(({ offset }) => Number(offset));
}

async function transact() {
  const isCommitted = async () => (await committed(admin, "ledger"))[0] === 42;
  const transactor = kafka.producer({ ...producerOptions, transactionalId: "tour", maxInFlightRequests: 1 });
  try {
    await transactor.connect();
    const aborted = await transactor.transaction();
    // An earlier attempt may have committed without hearing of it.
    if (await isCommitted()) return;
    await write(aborted, 900, 950);
    await aborted.abort();
    const transaction = await transactor.transaction();
    await write(transaction, 400, 450);
    ctl("kill", 1);
    await write(transaction, 450, 500);
    await transaction.sendOffsets({
      consumerGroupId: "ledger",
      topics: [{ topic, partitions: [{ partition: 0, offset: "42" }] }],
    });
    await transaction.commit();
    await read(500);
    assert(await isCommitted());
  } finally {
    await transactor.disconnect();
  }
}

const admin = kafka.admin();
await admin.connect();
await admin.createTopics({ topics: [{ topic, numPartitions: partitions, replicationFactor: 3 }] });
const producer = kafka.producer(producerOptions);
await producer.connect();
await write(producer, 0, 100);
const handled = [];
const members = [await join(handled)];
await read(100);

members.push(await join(handled));
await until("the rebalance", () => members.every(({ assigned }) => assigned.length === 2));

for (const broker of [1, 2, 3]) {
  const total = 100 * broker + 100;
  ctl("kill", broker);
  await write(producer, total - 100, total);
  await read(total);
  ctl("start", broker);
  ctl("settle");
  await until("the commits", async () => (await committed(admin, "tourists")).every((at) => at === total / partitions));
}

await until("the transaction", () => transact().then(() => true, recovered));
await read(500);
await until("the commits", async () => (await committed(admin, "tourists")).every((at, index) => at > handled[index]));

await Promise.all(members.map(({ consumer }) => consumer.disconnect()));
await write(producer, 500, 600);
const successor = await join([]);
await read(600);
await Promise.all([successor.consumer, producer, admin].map((client) => client.disconnect()));
// After connections have been lost, a disconnected KafkaJS does not always let Node.js exit.
process.exit(0);
