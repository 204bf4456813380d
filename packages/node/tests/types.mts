// The type checker must accept this, but for the lines that say otherwise.
import { test } from "node:test";
import { Kafka } from "kafkajs";
import { startCluster, withCluster } from "../lib/index.js";

test("typed", withCluster({ topics: ["orders"] }, async (kafka, t) => {
  new Kafka(kafka.kafkajs);
  const leader: number = await kafka.killLeader("orders");
  t.diagnostic(`${leader} ${(await kafka.records("orders"))[0].value?.length}`);
  // @ts-expect-error A node is an id or a role.
  await kafka.kill("orders");
}));

// @ts-expect-error The option is `topics`.
await using kafka = await startCluster({ topic: "orders" });
