// One subject's story: the picker, the finding, the chart, and the events in words.

/** How many events are listed on each side of those in the chart. */
const LISTED_EVENTS = 60;

/** @param {Model} model @param {number} width */
function picker(model, width) {
  const found = new Set(model.findings.flatMap((it) => subjectsOf(model, it)));
  const room = Math.min(Math.floor(width / 12), 48);
  const option = (/** @type {Subject} */ subject) => {
    const name = subject.type === "partition" ? subject.name : subject.title;
    const remark =
      found.has(subject) && subject !== model.whole
        ? " (finding)"
        : subject.notes.some((it) => it.dropped)
          ? " (records dropped)"
          : "";
    const key = keyOf(subject);
    return element(
      "option",
      { value: key, "data-key": key },
      shortened(name, room) + subject.title.slice(name.length) + remark,
    );
  };
  const group = (/** @type {string} */ label, /** @type {Subject[]} */ subjects) =>
    subjects.length > 0 &&
    element(
      "optgroup",
      { label, "data-key": label },
      subjects.toSorted((a, b) => byName(a.title, b.title)).map(option),
    );
  const select = element(
    "select",
    { id: "picker" },
    option(model.whole),
    group("Groups", model.groups),
    group("Clients", model.clients),
    group("Transactional ids", model.transactions),
    group(
      "Partitions",
      model.partitions.filter((it) => !it.is_internal),
    ),
    group(
      "Kafka's own partitions",
      model.partitions.filter((it) => it.is_internal),
    ),
  );
  return element("label", {}, "Show ", select);
}

/** @param {Scene} scene @param {Finding} finding */
function findingCard({ model, view, causes }, finding) {
  const links = [...causes].map((note, index) => [
    index > 0 && ", ",
    element("a", { href: linkTo({ ...view, event: note.at }) }, finding.causes[index].command),
    " ",
    element("time", {}, `(${clock(model, note.ms)})`),
  ]);
  const unavoidable = finding.is_unavoidable && " A correct program with these settings would have fared the same.";
  return element(
    "article",
    { id: "finding", class: "card finding" },
    element("h3", {}, findingInWords(finding)),
    definitions([
      [
        "Where",
        [
          finding.location && `${finding.location}, `,
          "at ",
          element("a", { href: linkTo({ subject: view.subject, finding }) }, clock(model, finding.ms)),
        ],
      ],
      ["Evidence", finding.evidence],
      ["Cause", links.length > 0 ? links : finding.client_id !== null && "The verdict blames no fault."],
      ["To prevent it", finding.prevention && [finding.prevention, unavoidable && ".", unavoidable]],
    ]),
  );
}

/**
 * How the subject stands at the end.
 * @param {Model} model @param {Subject} subject
 */
function totalsOf(model, subject) {
  if (subject.type === "client") {
    const { requests, errors, written, read } = subject;
    return `${counted(requests, "request")}, ${counted(errors, "error")}, ${counted(written, "record")} written and ${read.toLocaleString("en")} read.`;
  }
  if (subject.type === "transaction")
    return `${counted(subject.committed, "transaction")} committed and ${subject.aborted} aborted.`;
  if (subject.type !== "group") return "";
  const { generation, rebalances, commits, last_commit_ms, lag, behind } = subject;
  const last = last_commit_ms === null ? "" : `, the last at ${clock(model, last_commit_ms)}`;
  const shares = behind.map(
    ([name, committed, end, lag]) =>
      `${lag} on ${name} (${committed === null ? "no commit" : `committed ${committed}`}, end ${end})`,
  );
  const of = shares.length > 0 ? `: ${shares.join(", ")}` : "";
  return `Generation ${generation}, after ${counted(rebalances, "rebalance")}. ${counted(commits, "commit")}${last}. Its lag is ${lag}${of}.`;
}

/** @param {Scene} scene */
function pager({ model, view, notes, drawn, current }) {
  const [first, last] = [notes.indexOf(drawn[0]), notes.indexOf(drawn[drawn.length - 1])];
  const link = (/** @type {string} */ id, /** @type {string} */ text, /** @type {string | undefined} */ href) =>
    // A link that leads nowhere stays, since it may have the focus.
    element("a", { id, class: "button", href: href ?? linkTo(view), "aria-disabled": href ? undefined : "true" }, text);
  const step = (/** @type {Note | undefined} */ note) => note && linkTo({ ...view, event: note.at });
  const isFollowing = model.live && !current;
  return element(
    "nav",
    { id: "pager", "aria-label": "Events" },
    notes.length > drawn.length && [
      link("earlier", "Earlier", step(notes[first - 1])),
      link("later", "Later", step(notes[last + 1])),
    ],
    model.live && link("follow", "Follow the latest", isFollowing ? undefined : linkTo({ subject: view.subject })),
    model.live &&
      element(
        "span",
        { id: "following", class: "faint" },
        isFollowing ? "The chart follows the latest events." : "The chart stays at this event.",
      ),
  );
}

/** @param {Scene} scene */
function eventList({ model, view, notes, drawn, causes, current }) {
  const places = drawn.map((note) => notes.indexOf(note));
  const rows = notes.flatMap((note, index) => {
    if (!causes.has(note) && places.every((place) => Math.abs(place - index) > LISTED_EVENTS)) return [];
    const style = [note.kind, drawn.includes(note) && "drawn", causes.has(note) && "cause"].filter(Boolean).join(" ");
    const href = note.finding
      ? linkTo({ subject: view.subject, finding: note.finding })
      : linkTo({ ...view, event: note.at });
    const repeats = note.repeats && note.until && ` That happens ${counted(note.repeats + 1, "time")}.`;
    return element(
      "li",
      { class: style, "data-key": note.finding?.key ?? note.at, "aria-current": note === current && "true" },
      element("a", { class: "number", href, "aria-label": `Event ${index + 1}` }, String(index + 1)),
      element("time", {}, Number.isNaN(note.ms) ? "" : clock(model, note.ms)),
      element(
        "p",
        {},
        causes.has(note) && element("span", { class: "tag" }, "cause"),
        note.text,
        repeats || null,
        note.reaction && element("span", { class: "reaction" }, note.reaction),
      ),
    );
  });
  return rows.length > 0
    ? element("ol", { id: "events" }, rows)
    : element("p", { id: "quiet" }, `Nothing has happened to ${fullTitle(view.subject)}.`);
}

/** @param {Scene} scene @param {number} width */
function story(scene, width) {
  const { model, view } = scene;
  const heading = element("h2", { id: "subject", tabindex: -1 }, `What happened to ${fullTitle(view.subject)}`);
  const groups = scene.actors.filter((it) => it.type === "group" && it !== view.subject && view.finding);
  return element(
    "section",
    { id: "story" },
    element("div", { class: "row", "data-key": "heading" }, heading, picker(model, width)),
    view.missing && element("p", { id: "missing", class: "card unsure" }, `This page has no ${view.missing}.`),
    view.finding && findingCard(scene, view.finding),
    element(
      "p",
      { id: "totals" },
      totalsOf(model, view.subject),
      groups.map((it) => ` Group ${it.title}: ${totalsOf(model, it)}`),
    ),
    chart(scene, width),
    pager(scene),
    eventList(scene),
  );
}

/**
 * What the page leaves out.
 * @param {Scene} scene
 */
function limits({ model, view: { subject }, partition }) {
  const stories = [model.cluster, ...model.partitions, ...model.clients, ...model.groups, ...model.transactions];
  const dropped = stories.reduce((sum, it) => sum + it.dropped, 0);
  const followed = model.partitions.filter((it) => !deletionOf(it)).length;
  return [
    "In a story, events are evenly spaced.",
    (partition?.lanes.length ?? 0) > 0 && "Offsets are not to scale. A log's end is the next offset to be written.",
    model.wall_clock &&
      "A metadata log knows leaders and ISRs, but not what the logs held. Causes are inferred, and times are UTC.",
    model.partition_count > followed &&
      `Of ${counted(model.partition_count, "partition")}, the ${followed.toLocaleString("en")} where most happened are kept.`,
    model.forgotten > 0 &&
      `${model.forgotten} clients, groups and transactional ids that had long been quiet are not kept.`,
    dropped > 0 &&
      `${counted(dropped, "older event")} that no finding needs were not kept, ${subject.dropped.toLocaleString("en")} of them in this story.`,
    partition?.joined_late && "This partition was not followed from its creation, so its story starts late.",
    partition &&
      partition.shift > 0 &&
      `Between events, about one change of a log in ${2 ** partition.shift} is drawn.`,
  ].flatMap((line) => line || []);
}
