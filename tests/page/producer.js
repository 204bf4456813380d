// Loses three acks=1 writes of orders-0, whose replicas are 1,2,3. Its argument is its client id, with which each value begins.

import { execFileSync } from "node:child_process";
import kafkajs from "kafkajs";

const { KAFKA_BOOTSTRAP_SERVERS = "", MOOTLOG = "" } = process.env;
const name = process.argv[2];
let written = 0;

/** @param {string[]} commands */
function ctl(...commands) {
  for (const command of commands) execFileSync(MOOTLOG, ["ctl", ...command.split(" ")]);
}

/** @param {number} count */
async function write(count) {
  const brokers = KAFKA_BOOTSTRAP_SERVERS.split(",").reverse();
  const kafka = new kafkajs.Kafka({ clientId: name, brokers, logLevel: kafkajs.logLevel.NOTHING });
  const producer = kafka.producer({ createPartitioner: kafkajs.Partitioners.DefaultPartitioner });
  await producer.connect();
  for (let index = 0; index < count; index++) {
    await producer.send({ topic: "orders", acks: 1, messages: [{ partition: 0, value: `${name} ${written++}` }] });
  }
  await producer.disconnect();
}

ctl("create-topic idle:2", "create-topic orders replicas=1,2,3");
await write(5);
ctl("hold-replication 2", "hold-replication 3");
await write(3);
ctl("kill 1", "release 2", "release 3", "settle");
await write(2);
ctl("start 1", "settle");
