// The consumer of truncation.scenario, with a client that ignores leader epochs.

import kafkajs from "kafkajs";

const kafka = new kafkajs.Kafka({ brokers: process.env.KAFKA_BOOTSTRAP_SERVERS.split(",") });
const consumer = kafka.consumer({ groupId: "app", maxWaitTimeInMs: 100 });
const seen = [];

await consumer.connect();
await consumer.subscribe({ topic: "orders", fromBeginning: true });
await new Promise((resolve, reject) => {
  const eachMessage = async ({ message }) => {
    seen[Number(message.offset)] = String(message.value);
    if (seen.includes("last")) resolve();
  };
  consumer.run({ eachMessage }).catch(reject);
});
await consumer.disconnect();

const missed = ["kept-0", "kept-1", "kept-2", "new-3", "new-4", "new-5"].filter((value) => !seen.includes(value));
if (missed.length > 0) {
  console.error(`never read: ${missed.join(", ")}`);
  process.exitCode = 1;
}
