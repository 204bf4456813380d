// What `../mod.rs` puts in the page, and what the script makes of it.

/** An `at` is a place in the order of all that happened, and `ms` is the time there. */
interface Moment {
  at: number;
  ms: number;
}

interface Page {
  source: string;
  /** Whether times count from 1970, and not from the cluster's start. */
  wall_clock: boolean;
  live: boolean;
  headline: Headline;
  accounts: Account[];
  kinds: Kind[];
  began_ms: number;
  end: Moment;
  cluster: Story<Phase>;
  nodes: ClusterNode[];
  partitions: Partition[];
  partition_count: number;
  leaders: Leadership[];
  leader_totals: { changed: number; unclean: number; offline: number };
  clients: Client[];
  groups: Group[];
  transactions: Transaction[];
  /** How many clients, groups and transactional ids were dropped whole. */
  forgotten: number;
}

/** What a hunt adds to the page of one of its runs. */
interface Hunt {
  headline: Headline;
  accounts: Account[];
  /** Which run the timeline is of. */
  rerun: string;
}

interface Headline {
  tone: "good" | "unsure" | "bad";
  text: string;
  details: string[];
}

interface Account {
  heading: string;
  fields: { label: string; code: string; text: string }[];
}

interface Kind {
  name: string;
  total: string;
  is_allowed: boolean;
  findings: Finding[];
}

interface Finding extends Moment {
  headline: string;
  client_id: string | null;
  location: string;
  evidence: string;
  prevention: string;
  is_unavoidable: boolean;
  /** The first and last offset of each run of acknowledged records that were lost. */
  lost: [number, number][];
  /** The ids of the subjects that it is about. */
  partition: string | null;
  client: string | null;
  group: string | null;
  transaction: string | null;
  causes: (Moment & { command: string; has_note: boolean })[];
  /** What a link calls it. The script adds this and the kind. */
  key: string;
  kind: string;
}

interface Note extends Moment {
  kind: "fault" | "repair" | "rule" | "election" | "loss" | "error" | "other" | "finding" | "gap";
  label: string;
  text: string;
  nodes?: number[];
  partition?: string;
  /** The one that a fault is meant for. */
  aim?: { type: Actor["type"]; id: string };
  repeats?: number;
  until?: Moment;
  is_open?: boolean;
  reaction?: string;
  /** The first offset that a log lost, and the one after the last. */
  dropped?: [number, number];
  /** The offsets that a new leader lacked, and a broker that had them. */
  gap?: { holder: number; from: number; to: number };
  /** The finding that it stands for. */
  finding?: Finding;
}

interface Story<Band> {
  notes: Note[];
  /** Each holds until the next. */
  bands: Band[];
  lanes: { broker: number | null; samples: Sample[] }[];
  shift: number;
  /** The stretches that were dropped, and how many notes were in them. */
  gaps: [from: number, to: number][];
  dropped: number;
}

/**
 * After its `at`, a replica has its log end, its high watermark and the epoch in which it leads, or -1. A client
 * has the time, the records written and those read. A group has the time, its lag and its commits.
 */
type Sample = [at: number, number, number, number];

/** Without text it is not drawn. */
interface Phase extends Moment {
  style: string;
  text: string;
  /** For when the text does not fit. */
  brief?: string;
  members?: string[];
}

interface Replicas extends Moment {
  leader: number | null;
  epoch: number | null;
  replicas: number[];
  isr: number[];
}

/** The script adds `type` and `title`. */
interface Named<Type> {
  type: Type;
  id: string;
  title: string;
}

interface ClusterNode extends Story<Phase> {
  id: string;
  is_controller: boolean;
}

interface Partition extends Story<Replicas>, Named<"partition"> {
  name: string;
  is_internal: boolean;
  rank: "idle" | "changed" | "written" | "troubled" | "harmed" | "found";
  joined_late: boolean;
  since: Moment;
}

interface Client extends Story<Phase>, Named<"client"> {
  requests: number;
  errors: number;
  written: number;
  read: number;
}

interface Group extends Story<Phase>, Named<"group"> {
  generation: number;
  rebalances: number;
  commits: number;
  last_commit_ms: number | null;
  lag: number;
  behind: [partition: string, committed: number | null, highWatermark: number, lag: number][];
  clients: string[];
  coordinators: number[];
}

interface Transaction extends Story<Phase>, Named<"transaction"> {
  committed: number;
  aborted: number;
  client: string | null;
  coordinators: number[];
}

interface Leadership {
  name: string;
  id: string;
  changes: number;
  unclean: number;
  is_offline: boolean;
  is_deleted: boolean;
}

type Actor = Client | Group | Transaction;
type Subject = Partition | Actor | (Story<Phase> & Named<"cluster">);

/** A page with its subjects looked up. */
interface Model extends Page {
  /** By `keyOf`. */
  subjects: Map<string, Subject>;
  whole: Subject;
  findings: Finding[];
}

/** What the reader has chosen, which the address holds. */
interface View {
  subject: Subject;
  finding?: Finding;
  event?: number;
  /** What the address names that the page does not have. */
  missing?: string;
}

/** A subject's story, together with those that bear on it. */
interface Scene {
  model: Model;
  view: View;
  partition?: Partition;
  actors: Actor[];
  notes: Note[];
  causes: Set<Note>;
  /** The note that the view points at. */
  current?: Note;
  /** The notes that the chart has room for, and the stretch that it spans. */
  drawn: Note[];
  from: number;
  to: number;
}

/** Where things go from left to right: by the clock in the overview, and by their order in a story. */
interface Axis {
  width: number;
  /** What comes before the axis is at 0, and what comes after it at `width`. All else lies between them. */
  x: (moment: Moment) => number;
  /** The vertical lines, which pass behind all text. */
  guides: { x: number; style: string }[];
}

/** One lane's shapes, from the back to the front. */
interface Drawing {
  height: number;
  areas: Element[];
  bands: Element[];
  labels: Label[];
}

interface Label {
  text: string;
  x: number;
  /** The baseline. */
  y: number;
  /** Which share of the text lies left of `x`. */
  anchor: number;
  style: string;
}

/** Something that lasted, from its left edge to its right. */
interface Span {
  left: number;
  right: number;
  style: string;
  text: string;
  brief?: string;
  /** Whether its text is only for the pointer and for screen readers. */
  isWordless?: boolean;
  tip?: string;
  href?: string;
}

type Child = Node | string | false | null | undefined | Child[];
type Attributes = Record<string, string | number | boolean | undefined>;
