// What `mod.rs` puts in the page. An `at` is a place in the order of all that happened.

interface Page {
  source: string;
  /** Whether times count from 1970, and not from the cluster's start. */
  wall_clock: boolean;
  live: boolean;
  findings: Finding[];
  omitted_findings: number;
  end: number;
  ms: number;
  notes: Recent<Note>;
  conditions: Recent<Condition>;
  partitions: Partition[];
  partition_count: number;
}

interface Recent<T> {
  kept: T[];
  dropped: number;
}

interface Finding {
  partition: string | null;
  ms: number;
  headline: string;
  details: [label: string, text: string][];
  /** For acknowledged records that were lost, the first and last offset of each run, and a sentence about them. */
  lost: { runs: [number, number][]; text: string } | null;
}

interface Note {
  at: number;
  ms: number;
  kind: "fault" | "repair" | "election" | "loss" | "finding" | "other";
  node: number | null;
  label: string;
  text: string;
  /** The first offset that a log lost, and the one after the last. */
  dropped?: [number, number];
  /** The offsets that a new leader lacked, and a broker that had them. */
  gap?: { holder: number; from: number; to: number };
}

interface Condition {
  at: number;
  node: number;
  text: string;
}

interface Partition {
  name: string;
  id: string;
  rank: "idle" | "changed" | "written" | "harmed";
  joined_late: boolean;
  since: number;
  shift: number;
  notes: Recent<Note>;
  states: Recent<State>;
  lanes: Record<string, Sample[]>;
}

interface State {
  at: number;
  leader: number | null;
  epoch: number | null;
  replicas: number[];
  isr: number[];
}

type Sample = [at: number, end: number, highWatermark: number, leadsInEpoch: number | null];

/** The stretch of one partition's story that the chart shows. */
interface Scene {
  page: Page;
  partition: Partition;
  notes: Note[];
  /** The number of the first of them. */
  first: number;
  from: number;
  to: number;
}

type Scale = (value: number) => number;

/** A stretch of a lane's strip, up to the next one. Without text it is not drawn. */
interface Band {
  at: number;
  style: string;
  text: string;
  /** For when the text does not fit. */
  brief?: string;
}
