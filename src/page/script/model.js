// The page's data with its subjects and findings named, and the links to them.

/** @type {Subject["type"][]} */
const TYPES = ["partition", "group", "client", "transaction"];
const byName = new Intl.Collator("en", { numeric: true }).compare;

/** @param {{ type: string, id: string | null }} subject */
function keyOf({ type, id }) {
  return id === null ? "" : `${type}=${encodeURIComponent(id)}`;
}

/** @param {Page} page @returns {Model} */
function modelOf(page) {
  /** @type {Subject} */
  const whole = { ...page.cluster, type: "cluster", id: "all", title: "the cluster" };
  for (const it of page.partitions) Object.assign(it, { type: "partition", title: it.name });
  for (const it of page.clients) Object.assign(it, { type: "client", title: it.id || "(no client.id)" });
  for (const it of page.groups) Object.assign(it, { type: "group", title: it.id || "(no id)" });
  for (const it of page.transactions) Object.assign(it, { type: "transaction", title: it.id });
  tellNamesakesApart(page.partitions);
  const all = [whole, ...page.partitions, ...page.clients, ...page.groups, ...page.transactions];
  page.kinds.forEach(nameFindings);
  const findings = page.kinds.flatMap((kind) => kind.findings);
  return { ...page, whole, findings, subjects: new Map(all.map((it) => [keyOf(it), it])) };
}

/**
 * A finding's key says whose it is and where, so that a link to it stays right while a live page finds others.
 * @param {Kind} kind
 */
function nameFindings({ name, is_allowed, findings }) {
  const place = (/** @type {Finding} */ it) => `${name}:${it.client ?? ""}:${it.location.split(",")[0]}`;
  for (const [key, alike] of Map.groupBy(findings, place)) {
    alike.sort((a, b) => a.ms - b.ms);
    alike.forEach((it, index) =>
      Object.assign(it, { kind: name, key: `${is_allowed ? "allowed:" : ""}${key}:${index + 1}` }),
    );
  }
}

/**
 * A topic that was created again has new partitions of the old names.
 * @param {Partition[]} partitions
 */
function tellNamesakesApart(partitions) {
  for (const namesakes of Map.groupBy(partitions, (it) => it.name).values()) {
    namesakes.sort((a, b) => a.since.at - b.since.at);
    namesakes.forEach((it, index) => {
      const remarks = [
        namesakes.length > 1 && `${index + 1} of ${namesakes.length}`,
        deletionOf(it) && "deleted",
      ].filter(Boolean);
      if (remarks.length > 0) it.title = `${it.name} (${remarks.join(", ")})`;
    });
  }
}

/** @param {Partition} partition */
function deletionOf(partition) {
  const last = partition.bands.at(-1);
  return last?.replicas.length === 0 ? last : undefined;
}

/** @param {Model} model @param {string} type @param {string | null} id */
function subjectAt(model, type, id) {
  return model.subjects.get(keyOf({ type, id }));
}

/**
 * Everything that a finding is about. The first is the one whose story tells it.
 * @param {Model} model @param {Finding} finding
 */
function subjectsOf(model, finding) {
  const types = /** @type {const} */ (["partition", "group", "transaction", "client"]);
  const subjects = types.flatMap((type) => subjectAt(model, type, finding[type]) ?? []);
  // A finding about a whole group or transaction names its coordinator's partition, which matters only if it lost records.
  const [first, second] = subjects;
  const isAside = first?.type === "partition" && first.is_internal && second && !first.notes.some((it) => it.dropped);
  return [...subjects.slice(isAside ? 1 : 0), ...(subjects.length > 0 ? [] : [model.whole])];
}

/** @param {Model} model @param {Subject} subject */
function findingsOf(model, subject) {
  const { type, id } = subject;
  return type === "cluster" ? model.findings : model.findings.filter((finding) => finding[type] === id);
}

/** @param {Omit<View, "missing">} view */
function linkTo({ subject, finding, event }) {
  // A partition goes by its name, unless another has had that name too.
  const key =
    subject.type === "partition" && subject.title === subject.name
      ? keyOf({ ...subject, id: subject.name })
      : keyOf(subject);
  return `#${key}${finding ? `&finding=${encodeURIComponent(finding.key).replaceAll("%3A", ":")}` : ""}${event === undefined ? "" : `&event=${event}`}`;
}

/** @param {Model} model @param {Finding} finding */
function linkToFinding(model, finding) {
  return linkTo({ subject: subjectsOf(model, finding)[0], finding });
}

/**
 * What the page opens on: the worst finding, or else the partition where most happened.
 * @param {Model} model @returns {View}
 */
function firstView(model) {
  const [finding] = model.findings;
  if (finding) return { subject: subjectsOf(model, finding)[0], finding: model.live ? undefined : finding };
  const partition = model.partitions.find((it) => !it.is_internal && it.rank !== "idle");
  const isHarmed = partition?.rank === "harmed" || partition?.rank === "troubled";
  const client = isHarmed ? undefined : model.clients.find((it) => it.errors > 0);
  return { subject: client ?? partition ?? model.whole };
}

/** @param {Model} model @param {string} hash @returns {View} */
function viewAt(model, hash) {
  const given = new URLSearchParams(hash.slice(1).replaceAll("+", "%2B"));
  const type = [...TYPES, "cluster"].find((it) => given.has(it));
  const id = type === undefined ? null : given.get(type);
  // Of partitions that had one name, a link by name means the first, which had it alone when the link was made.
  const named = () => model.partitions.filter((it) => it.name === id).sort((a, b) => a.since.at - b.since.at)[0];
  const finding = model.findings.find((it) => it.key === given.get("finding"));
  const subject = type
    ? (subjectAt(model, type, id) ?? (type === "partition" ? named() : undefined))
    : finding && subjectsOf(model, finding)[0];
  if (!subject) return { subject: model.whole, missing: type ? `${type} “${id}”` : "such finding" };
  const event = Number.parseFloat(given.get("event") ?? "");
  const isItsOwn = finding && (subject.type === "cluster" || finding[subject.type] === subject.id);
  return { subject, finding: isItsOwn ? finding : undefined, event: Number.isNaN(event) ? undefined : event };
}

/** @param {Page} page @param {number} ms */
function clock(page, ms) {
  if (!page.wall_clock) return `${(ms / 1000).toFixed(3)} s`;
  const date = new Date(ms);
  return ms < 0 || Number.isNaN(date.getTime()) ? "" : date.toISOString().replace("T", " ").replace("Z", "");
}

/** @param {Subject} subject */
function fullTitle({ type, title }) {
  if (type === "cluster" || type === "partition") return title;
  return `${type === "transaction" ? "transactional id" : type} ${title}`;
}
