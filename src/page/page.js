// Chooses a partition and a stretch of its story, and tells it. Text from the cluster only ever becomes `textContent`.

const SCENE_NOTES = 12;
const FIRST_CONTROLLER = 100;
const REFRESH_MS = 1000;

/** What the reader has chosen: a partition's id, and the `at` where the chart starts. */
const choice = { partition: "", from: NaN };
let current = readPage(document);

/** @param {Document} source @returns {Page} */
function readPage(source) {
  return JSON.parse(source.getElementById("data")?.textContent ?? "");
}

/** @param {string} id */
function part(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/** @param {string} tag @param {string} text @param {string} [style] */
function element(tag, text, style = "") {
  return Object.assign(document.createElement(tag), { textContent: text, className: style });
}

/** @param {Page} page @param {number} ms */
function clock(page, ms) {
  if (!page.wall_clock) return `${(ms / 1000).toFixed(3)} s`;
  const date = new Date(ms);
  return ms < 0 || Number.isNaN(date.getTime()) ? "" : date.toISOString().replace("T", " ");
}

/** @param {Page} page @param {Partition} partition */
function findingsOf(page, partition) {
  return page.findings.filter((finding) => finding.partition === partition.name);
}

/**
 * A log that drops records has lost nothing that a client relied on, unless the verdict says so.
 * @param {Note} note @param {Finding[]} findings
 */
function withLosses(note, findings) {
  const [from, to] = note.dropped ?? [0, 0];
  const lost = findings.find((it) => it.lost?.runs.some(([first, last]) => first < to && last >= from))?.lost;
  return lost ? { ...note, text: `${note.text} ${lost.text}` } : note;
}

/** The notes that bear on a partition, in order. @param {Page} page @param {Partition} partition */
function story(page, partition) {
  const brokers = brokersOf(partition);
  const matters = (/** @type {Note} */ { node }) =>
    node === null || brokers.includes(node) || (!page.wall_clock && node >= FIRST_CONTROLLER);
  const told = [...page.notes.kept.filter(matters), ...partition.notes.kept].filter(({ at }) => at >= partition.since);
  told.sort((a, b) => a.at - b.at);
  const found = findingsOf(page, partition).map(({ ms, headline }, index, all) => {
    // A finding has only a time. It follows the notes of that time, or else comes just before the next.
    const next = told.find((note) => note.ms > ms)?.at ?? page.end + 1;
    const at = (told.findLast((note) => note.ms === ms)?.at ?? next - 1) + (index + 1) / (all.length + 1);
    return /** @type {Note} */ ({ at, ms, kind: "finding", node: null, label: "finding", text: headline });
  });
  return [...told.map((note) => withLosses(note, findingsOf(page, partition))), ...found].sort((a, b) => a.at - b.at);
}

/** Unless the reader has chosen, the chart leads up to the first loss, or else shows the latest. @param {Note[]} notes */
function firstShown(notes) {
  const latest = Math.max(notes.length - SCENE_NOTES, 0);
  const harm = notes.findIndex(({ kind }) => kind === "loss" || kind === "finding");
  const usual = harm < 0 ? latest : harm + 3 - SCENE_NOTES;
  const chosen = Number.isNaN(choice.from) ? usual : notes.findIndex(({ at }) => at >= choice.from);
  return Math.min(Math.max(chosen, 0), latest);
}

/** @param {Note[]} notes @param {number} index */
function moveTo(notes, index) {
  choice.from = notes[Math.min(Math.max(index, 0), notes.length - 1)].at;
  show();
  part("chart").scrollIntoView({ block: "nearest" });
}

/** @param {Page} page @param {Partition} partition */
function showStory(page, partition) {
  const notes = story(page, partition);
  const start = firstShown(notes);
  const stop = start + SCENE_NOTES;
  const from = Math.max(notes[start - 1]?.at ?? 0, partition.since - 1);
  const to = notes[stop]?.at ?? page.end + 1;
  drawChart(part("chart"), { page, partition, notes: notes.slice(start, stop), first: start + 1, from, to });
  const rows = notes.map((note, index) => {
    const row = element("li", "", index < start || index >= stop ? `${note.kind} elsewhere` : note.kind);
    const number = element("button", String(index + 1));
    number.onclick = () => moveTo(notes, index - SCENE_NOTES / 2);
    row.append(number, element("time", clock(page, note.ms)), element("p", note.text));
    return row;
  });
  part("events").replaceChildren(...rows);
  part("legend").hidden = Object.keys(partition.lanes).length === 0;
  part("pager").hidden = notes.length <= SCENE_NOTES;
  part("earlier").toggleAttribute("disabled", start === 0);
  part("later").toggleAttribute("disabled", stop >= notes.length);
  part("earlier").onclick = () => moveTo(notes, start - SCENE_NOTES / 2);
  part("later").onclick = () => moveTo(notes, start + SCENE_NOTES / 2);
}

/** @param {Page} page @param {Partition | undefined} partition */
function showFindings(page, partition) {
  const followed = new Set(page.partitions.map(({ name }) => name));
  const shown = page.findings.filter((it) => it.partition === partition?.name || !followed.has(it.partition ?? ""));
  const articles = shown.map(({ headline, details }) => {
    const article = element("article", "");
    const list = element("dl", "");
    list.append(...details.flatMap(([label, text]) => [element("dt", label), element("dd", text)]));
    article.append(element("h2", headline), list);
    return article;
  });
  part("findings").replaceChildren(...articles);
}

/** What the page leaves out. @param {Page} page @param {Partition | undefined} partition */
function limits(page, partition) {
  if (!partition) return ["There is no partition to show."];
  const forgotten = page.notes.dropped + partition.notes.dropped;
  const hasLogs = Object.keys(partition.lanes).length > 0;
  const isClipped = partition.since > (partition.states.kept[0]?.at ?? 0);
  return [
    hasLogs && "Events are evenly spaced and offsets are not to scale. A log's end is the next offset to be written.",
    page.wall_clock && "A metadata log knows leaders and ISRs, but not what the logs held. Causes are inferred; times are UTC.",
    page.partition_count > page.partitions.length &&
      `Of ${page.partition_count} partitions, the ${page.partitions.length} where most happened are kept.`,
    page.omitted_findings > 0 && `${page.omitted_findings} further findings are left out.`,
    partition.joined_late && "This partition was not followed from its creation, so its story starts late.",
    forgotten > 0 && `The ${forgotten} oldest events were dropped.`,
    isClipped && "The oldest part of the chart was dropped.",
    partition.shift > 0 && `Between events, about one change of a log in ${2 ** partition.shift} is drawn.`,
  ].filter((line) => line !== false);
}

/** @param {Page} page @param {Partition | undefined} chosen */
function showPicker(page, chosen) {
  // Replacing the options of an open list would close it.
  if (page.live && document.activeElement === part("picker")) return;
  const options = page.partitions.map((partition) => {
    const lost = partition.notes.kept.some(({ kind }) => kind === "loss") ? " (records dropped)" : "";
    const flag = findingsOf(page, partition).length > 0 ? " (finding)" : lost;
    const option = new Option(partition.name + (partition === chosen ? "" : flag), partition.id);
    return Object.assign(option, { selected: partition === chosen });
  });
  options.sort((a, b) => a.text.localeCompare(b.text, "en", { numeric: true }));
  part("picker").replaceChildren(...options);
}

function show() {
  const page = current;
  const partition =
    page.partitions.find(({ id }) => id === choice.partition) ??
    page.partitions.find((it) => findingsOf(page, it).length > 0) ??
    page.partitions.at(0);
  showPicker(page, partition);
  showFindings(page, partition);
  part("source").textContent = page.live ? `${page.source}, live` : page.source;
  part("story").hidden = !partition;
  if (partition) showStory(page, partition);
  part("limits").replaceChildren(...limits(page, partition).map((line) => element("p", line)));
}

/** Asks for this same address again, so that whatever let the reader in lets this in too. */
async function refresh() {
  try {
    const next = readPage(new DOMParser().parseFromString(await (await fetch(location.href)).text(), "text/html"));
    if (next.end !== current.end || JSON.stringify(next.findings) !== JSON.stringify(current.findings)) {
      current = next;
      show();
    }
    setTimeout(refresh, REFRESH_MS);
  } catch {
    current.live = false;
    current.source += ", which no longer answers";
    show();
  }
}

part("picker").onchange = () => {
  Object.assign(choice, { partition: /** @type {HTMLSelectElement} */ (part("picker")).value, from: NaN });
  show();
};
show();
if (current.live) setTimeout(refresh, REFRESH_MS);
