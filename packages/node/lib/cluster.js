// The handle through which a test owns a cluster. `index.d.ts` documents it.
"use strict";

const fs = require("node:fs");
const { MootlogError, Process } = require("./process.js");

/** @import * as api from "./index" */

const MAX_RECORDS = 100_000;

let unclosed = 0;

// A cluster does not keep Node running, so a forgotten `close` would otherwise pass without a verdict.
process.once("exit", () => {
  if (unclosed === 0) return;
  console.error("mootlog: a cluster was never closed, so its test was not judged");
  process.exitCode ||= 1;
});

class VerdictError extends Error {
  name = "VerdictError";
}

/** @implements {api.Cluster} */
class Cluster {
  #process;
  /** @type {api.Verdict | undefined} */
  #final;
  /** @type {Promise<void> | undefined} */
  #closing;

  /**
   * @param {Process} process
   * @param {Awaited<Process["ready"]>} ready
   */
  constructor(process, ready) {
    unclosed++;
    this.#process = process;
    this.bootstrap = ready.bootstrap;
    this.brokers = ready.bootstrap.split(",");
    this.control = ready.control;
    this.clientSettings = ready.client;
    this.kafkajs = forKafkaJs(ready.client);
    this.securityDir = ready.security_dir;
  }

  /** @type {api.Cluster["ctl"]} */
  ctl(...words) {
    return this.#process.command(words.length === 1 ? String(words[0]) : words.map(String));
  }

  /** @param {(string | number)[]} words */
  async #do(...words) {
    await this.ctl(...words);
  }

  /** @param {api.Node} node */
  kill(node) {
    return this.#do("kill", node);
  }

  /** @param {string} topic */
  async killLeader(topic, partition = 0) {
    const leader = await this.leader(topic, partition);
    await this.kill(leader);
    return leader;
  }

  /** @param {api.Node} node */
  stop(node) {
    return this.#do("stop", node);
  }

  /** @param {api.Node} node */
  start(node) {
    return this.#do("start", node);
  }

  /** @param {api.Node} node */
  pause(node) {
    return this.#do("pause", node);
  }

  /** @param {api.Node} node */
  resume(node) {
    return this.#do("resume", node);
  }

  /** @param {api.Node} node */
  isolate(node) {
    return this.#do("isolate", node);
  }

  heal() {
    return this.#do("heal");
  }

  /** @type {api.Cluster["rule"]} */
  async rule(rule) {
    return (await this.ctl(`rule ${rule}`)).id;
  }

  settle() {
    return this.#do("settle");
  }

  /** @param {number} ms */
  advance(ms) {
    return this.#do("advance", time(ms));
  }

  /** @type {api.Cluster["waitRecords"]} */
  waitRecords(topic, count, options) {
    return this.#do("wait", "records", topic, count, within(options));
  }

  /** @type {api.Cluster["waitCaughtUp"]} */
  waitCaughtUp(group, topic, options) {
    return this.#do("wait", "caught-up", group, topic, within(options));
  }

  /** @type {api.Cluster["waitMembers"]} */
  waitMembers(group, count, options) {
    return this.#do("wait", "members", group, count, within(options));
  }

  /** @type {api.Cluster["createTopic"]} */
  createTopic(topic, settings = {}) {
    return this.#do("create-topic", topic, ...pairs(settings));
  }

  /** @type {api.Cluster["leader"]} */
  async leader(topic, partition = 0) {
    return (await this.ctl("partition", `${topic}-${partition}`)).leader;
  }

  /** @type {api.Cluster["seed"]} */
  seed(topic, values, { key } = {}) {
    const before = key === undefined ? [] : [`key-hex=${hex(key)}`];
    const words = values.flatMap((value) => [...before, value === null ? "null" : `value-hex=${hex(value)}`]);
    return this.#do("seed", topic, "partition=key", ...words);
  }

  /** @type {api.Cluster["records"]} */
  async records(topic) {
    const { records, more } = await this.ctl("records", topic, `limit=${MAX_RECORDS}`);
    if (more) throw new MootlogError(`${topic} has more records than one reply holds; read it with a consumer`);
    return records.map(readRecord);
  }

  /** @param {string} topic */
  async values(topic) {
    return (await this.records(topic)).filter((it) => !it.aborted).map((it) => it.value?.toString() ?? null);
  }

  async verdict() {
    return this.#final ?? readVerdict(await this.#process.ask({ do: "verdict" }));
  }

  /** @type {api.Cluster["close"]} */
  close({ test = "test", failed = false } = {}) {
    return this.#closing ? this.#closing.catch(() => {}) : (this.#closing = this.#judge(test, failed));
  }

  [Symbol.asyncDispose]() {
    return this.close();
  }

  /**
   * @param {string} test
   * @param {boolean} failed
   */
  async #judge(test, failed) {
    unclosed--;
    const reply = await this.#process.ask({ do: "judge", test, failed }).finally(() => this.#process.end());
    this.#final = readVerdict(reply);
    if (reply.fails && !failed) throw new VerdictError(reply.message);
    if (reply.message) console.error(reply.message);
  }
}

/** @type {typeof api.startCluster} */
async function startCluster(options = {}) {
  const { topics = [], brokers = 3, settings = {}, chaos, strict, allow = [], flags = [], ...others } = options;
  const { kafkaVersion, users = {}, tls, acls = [], ...unknown } = others;
  for (const name of Object.keys(unknown)) throw new TypeError(`mootlog has no option ${name}`);
  const process = new Process([
    `--brokers=${brokers}`,
    ...(kafkaVersion === undefined ? [] : [`--kafka-version=${kafkaVersion}`]),
    ...topics.map((topic) => `--topic=${topic}`),
    ...pairs(settings).map((pair) => `-c${pair}`),
    ...(chaos === undefined ? [] : [`--chaos=${chaos}`]),
    ...Object.entries(users).map(([name, password]) => `--user=${name}:${password}`),
    ...(tls ? ["--tls"] : []),
    ...acls.map((rights) => `--acl=${rights}`),
    ...(strict ? ["--strict"] : []),
    ...allow.map((kind) => `--allow=${kind}`),
    ...flags,
  ]);
  return new Cluster(process, await process.ready);
}

/**
 * @param {Record<string, string>} settings Under librdkafka's names.
 * @returns {api.Cluster["kafkajs"]}
 */
function forKafkaJs(settings) {
  /** @param {string} kind */
  const pem = (kind) => settings[`ssl.${kind}.location`] && fs.readFileSync(settings[`ssl.${kind}.location`], "utf8");
  const { "sasl.mechanism": mechanism, "sasl.username": username, "sasl.password": password } = settings;
  const usesTls = settings["security.protocol"]?.endsWith("SSL");
  return {
    brokers: settings["bootstrap.servers"].split(","),
    ...(usesTls && { ssl: { ca: pem("ca"), cert: pem("certificate"), key: pem("key") } }),
    ...(mechanism && { sasl: { mechanism: /** @type {any} */ (mechanism.toLowerCase()), username, password } }),
  };
}

/** @param {api.Settings} settings */
const pairs = (settings) => Object.entries(settings).map(([name, value]) => `${name}=${value}`);
/** @param {number} ms */
const time = (ms) => `${Math.round(ms)}ms`;
/** @param {api.WaitOptions} [options] */
const within = (options) => `within=${time(options?.timeout ?? 30_000)}`;
/** @param {string | Uint8Array} data */
const hex = (data) => Buffer.from(data).toString("hex");
/** @param {string | { hex: string }} data */
const bytes = (data) => (typeof data === "string" ? Buffer.from(data) : Buffer.from(data.hex, "hex"));
/** @param {string | { hex: string } | null} data */
const bytesOrNull = (data) => (data === null ? null : bytes(data));

/**
 * @param {any} record
 * @returns {api.KafkaRecord}
 */
function readRecord({ partition, offset, timestamp, key, value, headers, aborted }) {
  const named = headers.map((/** @type {any[]} */ [name, data]) => [bytes(name).toString(), bytesOrNull(data)]);
  return { partition, offset, timestamp, key: bytesOrNull(key), value: bytesOrNull(value), headers: named, aborted };
}

/**
 * @param {any} reply
 * @returns {api.Verdict}
 */
function readVerdict({ outcome, findings, text, timeline }) {
  /** @type {(finding: any) => api.Finding} */
  const read = ({ kind, client_id: clientId, count, evidence, prevention }) => {
    return { kind, clientId, count, evidence, prevention };
  };
  return { outcome, findings: findings.map(read), text, timeline };
}

module.exports = { VerdictError, startCluster };
