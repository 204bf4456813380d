// Loses three acks=1 writes of orders-0, whose replicas are 1,2,3. Its first argument is its client id, with which each
// value begins. Any others are commands to give at the end.

import { client, ctl, producerOf } from "./kafka.js";

const [name, ...commands] = process.argv.slice(2);
let written = 0;

async function write(count) {
  const producer = await producerOf(client(name));
  for (let index = 0; index < count; index++) {
    await producer.send({ topic: "orders", acks: 1, messages: [{ partition: 0, value: `${name} ${written++}` }] });
  }
  await producer.disconnect();
}

await ctl("create-topic idle:2", "create-topic orders replicas=1,2,3");
await write(5);
await ctl("hold-replication 2", "hold-replication 3");
await write(3);
await ctl("kill 1", "release 2", "release 3", "settle");
await write(2);
await ctl("start 1", "settle", ...commands);
