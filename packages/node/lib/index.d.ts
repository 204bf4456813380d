/// <reference types="node" />

/**
 * Makes a test function for node:test, Jest or Vitest, which gives `body` a cluster of its own and judges it afterwards.
 * The runner's own arguments follow the cluster.
 *
 * @example
 * test("orders arrive", withCluster({ topics: ["orders"] }, async (kafka) => { ... }));
 */
export function withCluster<Rest extends any[] = any[]>(
  options: Options,
  body: (kafka: Cluster, ...rest: Rest) => unknown,
): (...rest: Rest) => Promise<void>;

/** Starts a cluster on free ports. Close it when the test is done. */
export function startCluster(options?: Options): Promise<Cluster>;

/** The program that MOOTLOG_BINARY names, or else the one that came with this package. */
export function findBinary(): string;

/** A cluster did not start, or refused a command. The message is the server's. */
export class MootlogError extends Error {}

/** The verdict on a test's clients fails that test. */
export class VerdictError extends Error {}

export interface Options {
  /** Each is like `orders` or `orders:PARTITIONS:REPLICAS`. */
  topics?: readonly string[];
  /** How many, by default three. Their ids count from 1. */
  brokers?: number;
  /** The release of Kafka to behave as, such as `3.9`. The default is 4.1. */
  kafkaVersion?: string;
  /** Kafka's broker settings. */
  settings?: Settings;
  /** The seed of faults that heal, and that Kafka promises to survive. */
  chaos?: number;
  /** Each name with its password. Clients must then log in. */
  users?: Readonly<Record<string, string>>;
  /** Whether clients must use TLS. */
  tls?: boolean;
  /** Each is like `alice read,write topic=orders`. With any, all else is refused. */
  acls?: readonly string[];
  /** Whether any verdict but a clean one fails the test. */
  strict?: boolean;
  /** The findings that do not count, each like `lost` or `lost:CLIENT`. */
  allow?: readonly string[];
  /** Further flags of `mootlog serve`. */
  flags?: readonly string[];
}

export type Settings = Readonly<Record<string, string | number | boolean>>;

export type Node = number | "controller" | `leader:${string}` | `coordinator:${string}`;

export type Login = { username: string; password: string } & (
  | { mechanism: "plain" }
  | { mechanism: "scram-sha-256" }
  | { mechanism: "scram-sha-512" }
);

export interface WaitOptions {
  /** In milliseconds, by default 30,000. */
  timeout?: number;
}

/** A running cluster. A method that the cluster refuses rejects with a {@link MootlogError}. */
export interface Cluster extends AsyncDisposable {
  /** The brokers' addresses, for a client's `bootstrap.servers`. */
  readonly bootstrap: string;
  /** The same as a list. */
  readonly brokers: string[];
  /** What a client that is built on librdkafka needs to reach the cluster, as its first user. */
  readonly clientSettings: Record<string, string>;
  /** The same for KafkaJS. */
  readonly kafkajs: { brokers: string[]; ssl?: { ca?: string; cert?: string; key?: string }; sasl?: Login };
  /** With users or TLS, the folder that holds `ca.pem` and each user's settings. */
  readonly securityDir: string | null;
  /** The URL of the control endpoint, which shows the live timeline in a browser. */
  readonly control: string;

  /** Carries out any command of `mootlog ctl`, given as one line or as its words, and returns its JSON. */
  ctl(...words: (string | number)[]): Promise<any>;

  /** Crashes a node. */
  kill(node: Node): Promise<void>;
  /** Crashes a partition's leader, and returns its id. */
  killLeader(topic: string, partition?: number): Promise<number>;
  /** Shuts a node down in a controlled way. */
  stop(node: Node): Promise<void>;
  /** Starts a node that is down. */
  start(node: Node): Promise<void>;
  /** Freezes a node. */
  pause(node: Node): Promise<void>;
  /** Lets a paused node carry on. */
  resume(node: Node): Promise<void>;
  /** Cuts a node off from the others. Clients still reach it. */
  isolate(node: Node): Promise<void>;
  /** Ends every cut, isolation and delay. */
  heal(): Promise<void>;
  /** Mistreats requests, as in `"lose-reply api=Produce times=1"`, and returns the rule's id. */
  rule(rule: string): Promise<number>;
  /** Moves the cluster's clock on until elections and ISR changes have finished. */
  settle(): Promise<void>;
  /** Moves the cluster's clock on, firing every timer on the way. */
  advance(ms: number): Promise<void>;

  /** Waits until the topic has at least this many records. */
  waitRecords(topic: string, count: number, options?: WaitOptions): Promise<void>;
  /** Waits until the group has committed past every record of the topic. */
  waitCaughtUp(group: string, topic: string, options?: WaitOptions): Promise<void>;
  /** Waits until the group has exactly this many members, and is not rebalancing. */
  waitMembers(group: string, count: number, options?: WaitOptions): Promise<void>;

  /** Creates a topic, which is like `orders` or `orders:PARTITIONS:REPLICAS`. */
  createTopic(topic: string, settings?: Settings): Promise<void>;
  /** The id of a partition's leader, or -1 if it has none. */
  leader(topic: string, partition?: number): Promise<number>;
  /** Writes a record for each value, to the partition of the key or else to partition 0. */
  seed(
    topic: string,
    values: readonly (string | Uint8Array | null)[],
    options?: { key?: string | Uint8Array },
  ): Promise<void>;
  /** The topic's records, by partition and offset. Every partition needs a leader that is up. */
  records(topic: string): Promise<KafkaRecord[]>;
  /** The values of the records that were not aborted, as text. */
  values(topic: string): Promise<(string | null)[]>;

  /** What the clients have lost, doubled or skipped so far. After a fault, `settle` first. */
  verdict(): Promise<Verdict>;
  /**
   * Judges the test and stops the cluster. It rejects with a {@link VerdictError} if the verdict fails the test.
   * If the test has `failed` already, it only prints the verdict.
   */
  close(options?: { test?: string; failed?: boolean }): Promise<void>;
}

/** A record that its partition has committed. */
export interface KafkaRecord {
  partition: number;
  offset: number;
  /** In milliseconds since 1970. */
  timestamp: number;
  key: Buffer | null;
  value: Buffer | null;
  headers: [name: string, value: Buffer | null][];
  /** Whether its transaction was aborted. */
  aborted: boolean;
}

/** What the brokers' evidence proves about the clients. */
export interface Verdict {
  outcome: "clean" | "findings" | "unknown" | "untested";
  findings: Finding[];
  text: string;
  /** The path of the page that shows what happened. Only a test that has ended in failure has one. */
  timeline: string | null;
}

/** Something that a client lost, doubled or skipped. */
export interface Finding {
  kind: string;
  clientId: string;
  count: number;
  evidence: string;
  prevention: string;
}
