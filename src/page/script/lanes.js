// The lanes of nodes, clients, groups and transactional ids. The overview draws them small, and a story large.

const MAX_MEMBER_ROWS = 6;

/** @param {ClusterNode} node */
function nodeTitle({ id, is_controller }) {
  return `${is_controller ? "Controller" : "Broker"} ${id}`;
}

/**
 * Without the start of the cluster, which is no ailment.
 * @param {ClusterNode | undefined} node
 */
function conditionsOf(node) {
  const bands = node?.bands.slice(node.bands[0]?.text === "starting" && node.bands.length > 1 ? 1 : 0) ?? [];
  return bands.map((it, index) => (index === 0 && !it.text ? { ...it, at: 0 } : it));
}

/** @param {ClusterNode} node @param {Axis} axis @returns {Drawing} */
function drawNode(node, axis) {
  const phases = conditionsOf(node).map((it) => (it.text ? it : { ...it, style: "up", text: "up" }));
  const [up, ailing] = [true, false].map((isUp) => spansOf(phases, axis).filter((it) => (it.style === "up") === isUp));
  return {
    height: STRIP,
    areas: [],
    bands: drawSpans([...up.map((it, index) => ({ ...it, isWordless: index > 0 })), ...ailing], 0),
    labels: [],
  };
}

/** @param {Span[]} spans @param {number} most @returns {Drawing} */
function drawRows(spans, most) {
  const rows = packed(spans, most);
  const bands = rows.flatMap((row, index) => drawSpans(row, index * STRIP));
  return { height: Math.max(rows.length, 1) * STRIP, areas: [], bands, labels: [] };
}

/**
 * The samples that an axis shows, beginning with the one that holds at its start.
 * @param {Story<Phase>} story @param {Axis} axis
 */
function pointsOf(story, axis) {
  const all = (story.lanes[0]?.samples ?? []).map(([at, ms, first, second]) => ({
    x: axis.x({ at, ms }),
    first,
    second,
  }));
  const before = all.findLast(({ x }) => x <= 0);
  return [
    { x: 0, first: before?.first ?? 0, second: before?.second ?? 0 },
    ...all.filter(({ x }) => x > 0 && x < axis.width),
  ];
}

/**
 * A filled curve that is as high as its place allows.
 * @param {[number, number][]} points
 * @param {number} least
 * @param {Axis} axis
 * @param {number} top
 * @param {number} height
 * @param {string} style
 */
function drawCurve(points, least, axis, top, height, style) {
  const most = points.reduce((most, [, value]) => Math.max(most, value), least + 1);
  const outline = `${stairs(points.map(([x, value]) => [x, top + height - ((value - least) / (most - least)) * (height - 2)]))}H${axis.width}`;
  return [
    element("rect", { x: 0, y: top, width: axis.width, height, class: "floor" }),
    element("path", { d: `${outline}V${top + height}H0Z`, class: style }),
    element("path", { d: outline, class: "outline" }),
  ];
}

/** @param {Client} client @param {Axis} axis @param {Page} page @param {boolean} isLarge @returns {Drawing} */
function drawClient(client, axis, page, isLarge) {
  const points = pointsOf(client, axis);
  const notes = client.notes.filter((note) => note.kind === "error");
  const errors = notes
    .map((note) => ({ ...spanOfNote(note, axis, page), href: linkTo({ subject: client, event: note.at }) }))
    .filter(({ left, right }) => right > 0 && left < axis.width);
  const rows = packed(errors, isLarge ? 3 : 1);
  const top = Math.max(rows.length, 1) * STRIP + 1;
  const height = isLarge ? 30 : 16;
  const [start, { first: written, second: read }] = [points[0], points[points.length - 1]];
  const text = [client.written > 0 && `${written} written`, client.read > 0 && `${read} read`]
    .filter(Boolean)
    .join(", ");
  return {
    height: top + height,
    areas: drawCurve(
      points.map((it) => [it.x, it.first + it.second]),
      start.first + start.second,
      axis,
      top,
      height,
      "progress",
    ),
    bands: [
      ...drawSpans(
        spansOf(client.bands, axis).map((it) => ({ ...it, isWordless: true })),
        0,
      ),
      ...rows.flatMap((row, index) => drawSpans(row, index * STRIP)),
    ],
    labels: isLarge && text ? [{ text, x: axis.width - 2, y: top + height - 4, anchor: 1, style: "" }] : [],
  };
}

/**
 * For how long each member was one.
 * @param {Group} group @param {Axis} axis
 */
function membersOf(group, axis) {
  /** @type {Map<string, Span>} */
  const members = new Map();
  group.bands.forEach((band, index) => {
    const right = index + 1 < group.bands.length ? axis.x(group.bands[index + 1]) : axis.width;
    for (const text of band.members ?? []) {
      members.set(text, {
        left: members.get(text)?.left ?? axis.x(band),
        right,
        style: "member",
        text,
        brief: text.replace(/.* /s, ""),
      });
    }
  });
  return [...members.values()].filter(({ left, right }) => right > 0 && left < axis.width);
}

/** @param {Group} group @param {Axis} axis @param {boolean} isLarge @returns {Drawing} */
function drawGroup(group, axis, isLarge) {
  const points = pointsOf(group, axis);
  const rows = isLarge ? packed(membersOf(group, axis), MAX_MEMBER_ROWS) : [];
  const top = (1 + rows.length) * STRIP + 1;
  const height = isLarge ? 44 : 20;
  const commits = points.filter((it, index) => index > 0 && it.second > points[index - 1].second);
  const peak = points.reduce((peak, it) => (it.first > peak.first ? it : peak));
  const last = points[points.length - 1];
  const label = (/** @type {number} */ lag, /** @type {number} */ x) => ({
    text: `lag ${lag}`,
    x,
    y: top + 13,
    anchor: 1,
    style: "",
  });
  const phases = group.bands.map((it) =>
    it.style === "stable" ? { ...it, brief: it.text.replace("generation ", "") } : it,
  );
  return {
    height: top + height,
    areas: [
      ...drawCurve(
        points.map((it) => [it.x, it.first]),
        0,
        axis,
        top,
        height,
        "lag",
      ),
      element("path", { d: commits.map(({ x }) => `M${x},${top + height}v-5`).join(""), class: "commits" }),
    ],
    bands: [
      ...drawSpans(spansOf(phases, axis), 0),
      ...rows.flatMap((row, index) => drawSpans(row, (index + 1) * STRIP)),
    ],
    labels: isLarge
      ? [label(last.first, axis.width - 2), ...(peak.first > last.first ? [label(peak.first, peak.x - 3)] : [])]
      : [],
  };
}

/** @param {Actor} actor @param {Axis} axis @param {Page} page @param {boolean} isLarge @returns {Drawing} */
function drawActor(actor, axis, page, isLarge) {
  if (actor.type === "client") return drawClient(actor, axis, page, isLarge);
  if (actor.type === "group") return drawGroup(actor, axis, isLarge);
  return { height: STRIP, areas: [], bands: drawSpans(spansOf(actor.bands, axis), 0), labels: [] };
}

/**
 * Its totals in a few words.
 * @param {Actor} actor
 */
function briefly(actor) {
  if (actor.type === "client") return counted(actor.errors, "error");
  if (actor.type === "group") return `generation ${actor.generation}, lag ${actor.lag}`;
  return `${actor.committed} committed, ${actor.aborted} aborted`;
}

/** @param {Actor} actor @param {string} remark */
function actorName(actor, remark) {
  const link = element("a", { href: linkTo({ subject: actor }), title: actor.title }, shortened(actor.title, 17));
  return [link, element("small", {}, remark)];
}

/** @param {[style: string, words: string, isDrawn: boolean][]} entries */
function legend(entries) {
  const items = entries
    .filter(([, , isDrawn]) => isDrawn)
    .map(([style, words]) => element("li", { class: style }, words));
  return items.length > 0 && element("ul", { class: "legend", "data-key": "legend" }, items);
}

/** @param {Actor[]} actors @returns {[string, string, boolean][]} */
function actorsLegend(actors) {
  const has = (/** @type {string} */ type) => actors.some((it) => it.type === type);
  return [
    ["connected", "a client is connected", has("client")],
    ["error", "from an error until the client got over it", actors.some((it) => it.type === "client" && it.errors > 0)],
    ["progress", "a client's records so far", has("client")],
    ["lag", "a group's lag", has("group")],
    ["commits", "a commit", has("group")],
    ["open", "a transaction is open", has("transaction")],
  ];
}
