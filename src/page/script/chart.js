// The chart of a scene. Its events are evenly spaced, since much of a failure takes less than a millisecond.

const HEAD = 76;
const MAX_NODE_LANES = 8;

/** @param {Scene} scene @param {number} width @returns {Axis} */
function axisOf(scene, width) {
  const column = width / (scene.drawn.length + 0.4);
  const places = scene.drawn.map((_, index) => column * (index + 0.4));
  const x = scale([scene.from, ...scene.drawn.map((note) => note.at), scene.to], [0, ...places, width]);
  const isMarked = (/** @type {Note} */ note) => note === scene.current || scene.causes.has(note);
  const guides = scene.drawn.map((note) => ({
    x: x(note.at),
    style: `${note.kind}${isMarked(note) ? " marked" : ""}`,
  }));
  return { width, x: ({ at }) => x(at), guides };
}

/**
 * The events' numbers, labels and times. Labels take turns in two rows, so each has two columns.
 * @param {Scene} scene @param {Axis} axis @returns {Drawing}
 */
function drawMarks(scene, axis) {
  const { model, view, notes, drawn } = scene;
  const column = axis.width / (drawn.length + 0.4);
  const bands = drawn.map((note, index) => {
    const [x, number] = [axis.x(note), notes.indexOf(note) + 1];
    const [left, right] = [Math.max(x - column, 0) + 4, Math.min(x + column, axis.width) - 4];
    const label = fitted(note.label, right - left);
    const middle = Math.min(Math.max(x, left + widthOf(label) / 2), right - widthOf(label) / 2);
    const [isCause, time] = [scene.causes.has(note), clock(model, note.ms).replace(/^\S+ (?=\d)/, "")];
    const isNewTime = !Number.isNaN(note.ms) && note.ms !== drawn[index - 1]?.ms && widthOf(time) < column;
    const skipped = index > 0 && number - notes.indexOf(drawn[index - 1]) - 2;
    return element(
      "g",
      { class: `mark ${note.kind}${isCause ? " cause" : ""}`, "data-href": linkTo({ ...view, event: note.at }) },
      element("title", {}, note.text),
      element("rect", { x: x - 15, y: 35, width: 30, height: 20, rx: 10, class: "dot" }),
      (isCause || note === scene.current) &&
        element("rect", { x: x - 18, y: 32, width: 36, height: 26, rx: 13, class: "ring" }),
      element("text", { x, y: 49, class: "number" }, String(number)),
      element("text", { x: rounded(middle), y: index % 2 ? 11 : 26, "text-anchor": "middle", class: "label" }, label),
      isNewTime &&
        element("text", { x: Math.max(x, widthOf(time) / 2 + 2), y: 71, "text-anchor": "middle", class: "hint" }, time),
      skipped
        ? element("text", { x: x - column / 2, y: 49, "text-anchor": "middle", class: "hint" }, `+${skipped}`)
        : null,
    );
  });
  return { height: HEAD, areas: [], bands, labels: [] };
}

/**
 * The nodes that the drawn events name, except those whose logs are drawn.
 * @param {Scene} scene
 */
function nodesIn({ model, view, partition, drawn }) {
  const named = new Set(
    drawn.flatMap((note) => (note.kind === "other" && !model.wall_clock ? [] : (note.nodes ?? []))),
  );
  const withLogs = partition ? brokersOf(partition) : [];
  const isAll = view.subject.type === "cluster" && model.nodes.length <= MAX_NODE_LANES;
  return model.nodes
    .filter(({ id }) => isAll || (named.has(Number(id)) && !withLogs.includes(Number(id))))
    .slice(0, MAX_NODE_LANES);
}

/** @param {Scene} scene @param {number} width */
function chart(scene, width) {
  const { model, partition, actors } = scene;
  const axis = axisOf(scene, width);
  // A fault of a node shows in that node's lane.
  const lasting = scene.notes.filter((it) => it.kind === "fault" && (it.until || it.is_open) && (!it.nodes || it.aim));
  const faults = lasting
    .map((note) => spanOfNote(note, axis, model))
    .filter(({ left, right }) => right > 0 && left < width);
  const actorLanes = actors.map((actor) => {
    const drawing = drawActor(actor, axis, model, true);
    drawing.bands.push(...drawGaps(actor, (at) => axis.x({ at, ms: 0 }), drawing.height));
    const name = actorName(actor, actor.type === "transaction" ? "transactional id" : actor.type);
    return lane(keyOf(actor), name, `${capitalised(fullTitle(actor))}: ${briefly(actor)}`, axis, drawing, 10);
  });
  const brokers = partition ? brokerLanes(scene, partition, axis) : [];
  const hasLogs = (partition?.lanes.length ?? 0) > 0;
  return element(
    "div",
    { id: "chart", class: "lanes" },
    lane(
      "marks",
      "",
      "The numbered events. The list below tells them in words.",
      { ...axis, guides: [] },
      drawMarks(scene, axis),
      0,
    ),
    faults.length > 0 &&
      lane("faults", element("span", {}, "Faults"), "The faults that last", axis, drawRows(faults, 3), 10),
    scene.view.subject === partition ? [brokers, actorLanes] : [actorLanes, brokers],
    nodesIn(scene).map((node) =>
      lane(`node ${node.id}`, element("span", {}, nodeTitle(node)), nodeInWords(node), axis, drawNode(node, axis), 6),
    ),
    legend([
      ["committed", "committed: below the high watermark (HW)", hasLogs],
      ["uncommitted", "written, not yet committed", hasLogs],
      ["doomed", "dropped from this log", brokers.some((it) => it.querySelector("path.doomed"))],
      ...actorsLegend(actors),
    ]),
  );
}

/** @param {ClusterNode} node */
function nodeInWords(node) {
  const conditions = [...new Set(conditionsOf(node).map((it) => it.text || "up"))];
  return `${nodeTitle(node)} has been ${conditions.slice(0, 8).join(", ")}`;
}
