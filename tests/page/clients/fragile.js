// Writes one record and never retries, so that a hunt finds a failure at once.

import { client, producerOf } from "./kafka.js";

const producer = await producerOf(client("fragile"), { retry: { retries: 0 } });
const sent = await producer.send({ topic: "orders", messages: [{ value: "tea" }] }).catch(() => undefined);
console.log(sent ? "the order arrived" : "<b id=injected>the order was lost</b>");
process.exit(sent ? 0 : 1);
