import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { existsSync } from "node:fs";
import { test } from "node:test";
import { Kafka } from "kafkajs";
import { MootlogError, VerdictError, startCluster, withCluster } from "mootlog";

const ORDERS = { topics: ["orders"] };

test("records keep their bytes", withCluster(ORDERS, async (kafka) => {
  await kafka.seed("orders", ['say "té"\n', "", "null", null]);
  assert.deepEqual(await kafka.values("orders"), ['say "té"\n', "", "null", null]);
  await kafka.createTopic("events-2024:1", { "cleanup.policy": "compact" });
  await kafka.seed("events-2024", [Buffer.of(255)], { key: "a b" });
  await kafka.ctl("seed", "events-2024-0", "key=k", "header=trace:4 1", "tea");
  const [first, second] = await kafka.records("events-2024");
  assert.deepEqual([first.key, first.value], [Buffer.from("a b"), Buffer.of(255)]);
  assert.deepEqual(second.headers, [["trace", Buffer.from("4 1")]]);
}));

for (const [fault, cure] of [["kill", "start"], ["stop", "start"], ["pause", "resume"], ["isolate", "heal"]]) {
  test(`${fault} moves the leader, and ${cure} cures it`, withCluster(ORDERS, async (kafka) => {
    const first = await kafka.leader("orders");
    await kafka[fault](first);
    await kafka.advance(5000);
    assert.notEqual(await kafka.leader("orders"), first);
    await kafka[cure](first);
    await kafka.settle();
    assert.ok((await kafka.ctl("partition orders-0")).isr.includes(first));
  }));
}

test("errors carry the server's sentence", withCluster(ORDERS, async (kafka) => {
  await assert.rejects(kafka.waitRecords("orders", 1, { timeout: 10 }), /MootlogError.*orders has 0 of 1 records/);
  await assert.rejects(kafka.waitMembers("billing", 1, { timeout: 10 }), /gave up.*billing/);
  await assert.rejects(kafka.waitCaughtUp("billing", "absent", { timeout: 10 }), /gave up/);
  await assert.rejects(startCluster({ settings: { "num.partitons": 1 } }), /did you mean num.partitions/);
  await assert.rejects(startCluster({ topic: "orders" }), /no option topic/);
  await kafka.close();
  await assert.rejects(kafka.rule("drop"), MootlogError);
}));

const SECURED = { topics: ["orders", "secrets"], users: { alice: "a:b c" }, tls: true, acls: ["alice write topic=orders"] };

test("a client logs in and has only its rights", withCluster(SECURED, async (kafka, t) => {
  assert.equal(kafka.clientSettings["security.protocol"], "SASL_SSL");
  const producer = new Kafka(kafka.kafkajs).producer();
  t.after(() => producer.disconnect());
  await producer.connect();
  await producer.send({ topic: "orders", messages: [{ value: "tea" }] });
  await assert.rejects(producer.send({ topic: "secrets", messages: [{ value: "tea" }] }), /authorization failed/);
}));

async function loseAWrite(kafka) {
  await kafka.ctl("create-topic orders replicas=1,2");
  await kafka.ctl("hold-replication 2");
  const producer = new Kafka({ brokers: kafka.brokers, clientId: "shop" }).producer();
  await producer.connect();
  await producer.send({ topic: "orders", acks: 1, messages: [{ value: "tea" }] });
  await producer.disconnect();
  await kafka.kill(1);
}

test("a lost write fails its test, unless it is allowed", async () => {
  const kafka = await startCluster();
  await loseAWrite(kafka);
  await assert.rejects(kafka.close(), VerdictError);
  const { findings, timeline } = await kafka.verdict();
  assert.deepEqual([findings[0].kind, findings[0].clientId, existsSync(timeline)], ["lost", "shop", true]);
  await assert.rejects(withCluster({}, loseAWrite)(), /acknowledged and then lost/);
  await withCluster({ allow: ["lost:shop"] }, loseAWrite)();
});

test("a cluster that is never closed fails the process", () => {
  const { status, stderr } = spawnSync(process.execPath, ["-e", "require('mootlog').startCluster()"], { encoding: "utf8" });
  assert.deepEqual([status, stderr.includes("never closed")], [1, true]);
});

// Each file has a test that passes, one that fails and one that never ends.
for (const [runner, ...command] of [
  ["node", "--test", "--test-reporter=spec", "runners/node.mjs"],
  ["jest", "../node_modules/jest/bin/jest.js", "--config", '{"testRegex":"runners/jest.js","transform":{}}'],
  ["vitest", "../node_modules/vitest/vitest.mjs", "run", "runners/vitest"],
]) {
  test(`under ${runner}, only a failure gets a timeline, and no cluster holds the runner up`, () => {
    const env = { ...process.env, NODE_TEST_CONTEXT: undefined, NO_COLOR: "1" };
    const { status, stdout, stderr } = spawnSync(process.execPath, command, { encoding: "utf8", env, timeout: 120_000 });
    const output = stdout + stderr;
    assert.equal(status, 1, output);
    assert.match(output, /pass 1|1 passed/);
    assert.match(output, /timeline: \S+mootlog-it-fails-\w+\.html/);
    assert.doesNotMatch(output, /mootlog-it-passes/);
  });
}
