// The whole run by the clock: findings, faults, nodes, groups, clients and transactional ids.

const LISTED_NODES = 24;
const LISTED_ACTORS = 4;
const TICK_STEPS_MS = [
  1, 2, 5, 10, 20, 50, 100, 200, 500, 1e3, 2e3, 5e3, 1e4, 3e4, 6e4, 12e4, 3e5, 6e5, 18e5, 36e5, 216e5, 864e5,
];

/** @param {Model} model @param {number} width */
function clockAxis(model, width) {
  const [first, last] = [model.began_ms, Math.max(model.end.ms, model.began_ms + 1)];
  const place = scale([first, last], [1, width - 4]);
  const wanted = ((last - first) * (model.wall_clock ? 170 : 90)) / width;
  const step = TICK_STEPS_MS.find((it) => it >= wanted) ?? Math.ceil(wanted / 864e5) * 864e5;
  const times = Array.from(
    { length: Math.floor(last / step) - Math.ceil(first / step) + 1 },
    (_, index) => (Math.ceil(first / step) + index) * step,
  );
  const words = (/** @type {number} */ ms) =>
    model.wall_clock ? clock(model, ms).replace(/\.000$/, "") : `${ms / 1000} s`;
  /** @type {Axis} */
  const axis = { width, x: ({ ms }) => place(ms), guides: times.map((ms) => ({ x: place(ms), style: "tick" })) };
  return { axis, labels: times.map((ms) => ({ text: words(ms), x: place(ms), y: 12, anchor: 0.5, style: "hint" })) };
}

/**
 * Where a story has a gap, by the clock: from the last thing known before it to the first after it.
 * @param {Story<Phase>} story @param {Model} model @param {Axis} axis @param {number} height
 */
function drawGapsByClock(story, model, axis, height) {
  const samples = (story.lanes[0]?.samples ?? []).map(([at, ms]) => ({ at, ms }));
  const known = [...story.notes, ...story.bands, ...samples].sort((a, b) => a.at - b.at);
  const x = (/** @type {number} */ at) => {
    const isStart = story.gaps.some(([from]) => from === at);
    const moment = isStart ? known.findLast((it) => it.at < at) : known.find((it) => it.at >= at);
    return axis.x(moment ?? (isStart ? { at, ms: model.began_ms } : model.end));
  };
  return drawGaps(story, x, height);
}

/** @param {Model} model @param {View} view @param {Axis} axis @returns {Drawing} */
function drawFindings(model, view, axis) {
  const bands = model.findings.toReversed().map((finding) => {
    const x = Math.min(Math.max(axis.x(finding), 7), axis.width - 7);
    const tip = element("title", {}, `${clock(model, finding.ms)}: ${findingInWords(finding)}`);
    const size = finding === view.finding ? 8 : 5;
    const d = `M${x - size},9l${size},${-size}l${size},${size}l${-size},${size}Z`;
    return element("path", { d, class: "dot finding", "data-href": linkToFinding(model, finding) }, tip);
  });
  return { height: STRIP, areas: [], bands, labels: [] };
}

/**
 * Those with findings are listed first, and the rest as the data ranks them.
 * @param {Model} model @param {Axis} axis @param {string} heading @param {Actor[]} actors
 */
function actorRows(model, axis, heading, actors) {
  if (actors.length === 0) return null;
  const rank = (/** @type {Actor} */ actor) =>
    model.findings.findIndex((it) => it[actor.type] === actor.id) + 1 || Infinity;
  const ranks = new Map(actors.map((actor) => [actor, Math.min(rank(actor), model.findings.length + 1)]));
  const ranked = actors.toSorted((a, b) => (ranks.get(a) ?? 0) - (ranks.get(b) ?? 0));
  const [shown, more] = abridged(heading, ranked, LISTED_ACTORS, heading.toLowerCase());
  const rows = shown
    .toSorted((a, b) => byName(a.title, b.title))
    .map((actor) => {
      const drawing = drawActor(actor, axis, model, false);
      drawing.bands.push(...drawGapsByClock(actor, model, axis, drawing.height));
      return lane(
        keyOf(actor),
        actorName(actor, briefly(actor)),
        `${capitalised(fullTitle(actor))}: ${briefly(actor)}`,
        axis,
        drawing,
        6,
      );
    });
  return element("div", { "data-key": heading }, element("h3", {}, heading), rows, more);
}

/** @param {Model} model @param {View} view @param {number} width */
function overview(model, view, width) {
  const { axis, labels } = clockAxis(model, width);
  const faults = model.cluster.notes.filter((note) => note.kind === "fault");
  const spans = faults.map((note) => ({
    ...spanOfNote(note, axis, model),
    href: linkTo({ subject: model.whole, event: note.at }),
  }));
  const faultRows = drawRows(spans, 3);
  faultRows.bands.unshift(...drawGapsByClock(model.cluster, model, axis, faultRows.height));
  const [nodes, moreNodes] = abridged("nodes", model.nodes, LISTED_NODES, "nodes");
  const name = (/** @type {string} */ text) => element("span", {}, text);
  const actors = [...model.groups, ...model.clients, ...model.transactions];
  const nodeRows = nodes.map((node) => {
    const drawing = drawNode(node, axis);
    drawing.bands.push(...drawGapsByClock(node, model, axis, STRIP));
    return lane(`node ${node.id}`, name(nodeTitle(node)), nodeInWords(node), axis, drawing, 2);
  });
  return element(
    "section",
    { id: "overview", class: "lanes" },
    element("h2", {}, model.wall_clock ? "The brokers over time" : "The run over time"),
    lane(
      "time",
      "",
      `From ${clock(model, model.began_ms)} to ${clock(model, model.end.ms)}`,
      { ...axis, guides: [] },
      { height: 16, areas: [], bands: [], labels },
      0,
    ),
    model.findings.length > 0 &&
      lane(
        "findings",
        name("Findings"),
        counted(model.findings.length, "finding"),
        axis,
        drawFindings(model, view, axis),
        2,
      ),
    !model.wall_clock &&
      lane(
        "faults",
        element("a", { href: linkTo({ subject: model.whole }) }, faults.length > 0 ? "Faults" : "No faults"),
        counted(faults.length, "fault"),
        axis,
        faultRows,
        6,
      ),
    nodeRows,
    moreNodes,
    actorRows(model, axis, "Groups", model.groups),
    actorRows(model, axis, "Clients", model.clients),
    actorRows(model, axis, "Transactional ids", model.transactions),
    legend(actorsLegend(actors)),
  );
}
