// The lanes of a partition: each broker's role, its log, and what ails it.

const PLOT = 66;

/** @typedef {(value: number) => number} Scale */

/**
 * A replica's samples in the scene, beginning with the one that holds at its start.
 * @param {Scene} scene @param {number | null} broker
 */
function visible({ partition, from, to }, broker) {
  const samples = partition?.lanes.find((it) => it.broker === broker)?.samples ?? [];
  const start = samples.findLastIndex(([at]) => at <= from);
  return samples.slice(Math.max(start, 0)).filter(([at]) => at < to);
}

/**
 * From an offset to its height. Offsets that an event sets apart are evenly spaced, or three lost records could not be
 * seen.
 * @param {Scene} scene @param {Partition} partition
 */
function offsetScale(scene, partition) {
  const moments = [scene.from + 1, ...scene.drawn.map((note) => note.at), scene.to];
  const around = partition.lanes
    .map(({ broker }) => visible(scene, broker))
    .flatMap((samples) => [samples[0], ...moments.map((moment) => samples.findLast(([at]) => at < moment))]);
  const cuts = scene.drawn.flatMap(({ dropped, gap }) => (dropped ? [dropped] : gap ? [[gap.from, gap.to]] : []));
  const knots = distinct([0, ...cuts.flat(), ...around.flatMap((sample) => sample?.slice(1, 3) ?? [])]);
  // Records that are dropped get more of the height, so that they have room for their label.
  const tops = distinct(cuts.map(([, to]) => to));
  const heights = knots.map((knot, index) => index + (knots.length / 3) * tops.filter((top) => top <= knot).length);
  return scale(
    knots,
    heights.map((height) => ((PLOT - 15) * height) / Math.max(heights[heights.length - 1], 1)),
  );
}

/**
 * @param {Scene} scene
 * @param {Partition} partition
 * @param {number} broker
 * @param {Phase[]} conditions
 * @returns {Phase[]}
 */
function roles(scene, partition, broker, conditions) {
  const samples = partition.lanes.find((it) => it.broker === broker)?.samples ?? [];
  // A broker learns of each election a moment late, which is only worth showing if it outlasts the next event.
  const changes = [...partition.bands, ...scene.drawn].map(({ at }) => at);
  const moments = distinct([scene.from, ...changes.filter((at) => at > scene.from && at < scene.to)]);
  return moments.map((at, index) => {
    const state = partition.bands.findLast((it) => it.at <= at);
    const until = moments[index + 1] ?? scene.to;
    const believed = samples.findLast(([sampled]) => sampled < until)?.[3] ?? -1;
    const isDown = ["down", "starting", "removed"].includes(conditions.findLast((it) => it.at < until)?.text ?? "");
    const phase = (/** @type {string} */ style, /** @type {string} */ text, brief = text) => ({
      at,
      ms: 0,
      style,
      text,
      brief,
    });
    if (!state?.replicas.includes(broker)) return phase("", "");
    if (state.leader === broker) return phase("leader", `LEADER, epoch ${state.epoch}`, "LEADER");
    if (believed >= 0 && !isDown) return phase("stale", `thinks it leads, epoch ${believed}`);
    return state.isr.includes(broker)
      ? phase("synced", "follower, in sync", "in sync")
      : phase("behind", "out of sync");
  });
}

/**
 * The ends of a broker's log that it dropped at `at`, and one that it has yet to drop.
 * @param {Partition} partition @param {number} broker
 */
function doomed({ notes }, broker) {
  const fate = "the next leader never got them";
  const losses = notes.flatMap(({ at, nodes, dropped, gap }) =>
    nodes?.[0] === broker && dropped ? [{ at, from: dropped[0], fate: gap ? fate : "dropped later" }] : [],
  );
  const last = notes.findLast(({ kind, nodes }) => kind === "election" && nodes);
  if (last?.gap?.holder !== broker || losses.some(({ at }) => at > last.at)) return losses;
  return [...losses, { at: Infinity, from: last.gap.from, fate }];
}

/**
 * @param {Scene} scene
 * @param {Partition} partition
 * @param {number} broker
 * @param {Scale} x
 * @param {Scale} y
 * @returns {Pick<Drawing, "areas" | "labels">}
 */
function drawLog(scene, partition, broker, x, y) {
  const samples = visible(scene, broker);
  if (samples.length === 0) return { areas: [], labels: [] };
  const outline = (/** @type {Sample[]} */ of, /** @type {number} */ index) =>
    stairs(of.map((it) => [x(it[0]), y(it[index])]));
  const [end, watermark] = [1, 2].map((index) => `${outline(samples, index)}H${x(Infinity)}`);
  const toFloor = `V${y(0)}H${x(samples[0][0])}Z`;
  const path = (/** @type {string} */ d, /** @type {string} */ style) => element("path", { d, class: style });
  const areas = [path(end + toFloor, "uncommitted"), path(watermark + toFloor, "committed")];
  /** @type {Label[]} */
  const labels = [];
  const whole = partition.lanes.find((it) => it.broker === broker)?.samples ?? [];
  for (const { at, from, fate } of doomed(partition, broker).filter(({ at }) => at > scene.from)) {
    // Only what the log has held ever since is what it drops.
    const since = whole.findLast((it) => it[0] < at && it[1] <= from)?.[0] ?? -1;
    const held = samples.filter(([sampled]) => sampled > since && sampled < at);
    if (held.length === 0) continue;
    areas.push(path(`${outline(held, 1)}H${x(at)}V${y(from)}H${x(held[0][0])}Z`, "doomed"));
    const to = held[held.length - 1][1];
    const [full] = held[held.findLastIndex((it) => it[1] !== to) + 1];
    const range = to - from === 1 ? `offset ${from}` : `offsets ${from}–${to - 1}`;
    const text = [`${range}: ${fate}`, range].find((it) => widthOf(it) < x(at) - x(full) - 10);
    const place = { x: (x(full) + x(at)) / 2, y: (y(from) + y(to)) / 2 + 4, anchor: 0.5 };
    if (text && y(from) - y(to) >= 16) labels.push({ text, ...place, style: "fate" });
  }
  areas.push(path(watermark, "watermark"), path(end, "end"));
  for (const { at, nodes, dropped, label } of scene.drawn) {
    if (nodes?.[0] !== broker || !dropped) continue;
    areas.push(path(`M${x(at)},${y(dropped[0])}V${y(dropped[1])}`, "pin loss"));
    labels.push({ text: label, x: x(at) + 3, y: y(dropped[1]) + 2, anchor: 0, style: "label loss" });
  }
  return { areas, labels: [...labels, ...offsetLabels(scene, samples, x, y)] };
}

/**
 * The log end and the high watermark before each event, where they have changed.
 * @param {Scene} scene @param {Sample[]} samples @param {Scale} x @param {Scale} y
 */
function offsetLabels(scene, samples, x, y) {
  /** @type {Label[]} */
  const labels = [];
  let [lastEnd, lastWatermark] = [0, 0];
  for (const moment of [...scene.drawn.slice(1).map((note) => note.at), scene.to]) {
    const [, end, watermark] = samples.findLast(([at]) => at < moment) ?? [0, 0, 0];
    const place = { x: x(moment) - 3, anchor: 1 };
    if (end !== lastEnd) labels.push({ text: `end ${end}`, ...place, y: y(end) - 4, style: "" });
    if (watermark > 0 && watermark !== end && (watermark !== lastWatermark || lastWatermark === lastEnd)) {
      labels.push({ text: `HW ${watermark}`, ...place, y: Math.min(y(watermark) + 13, y(0) - 3), style: "watermark" });
    }
    [lastEnd, lastWatermark] = [end, watermark];
  }
  return labels;
}

/** @param {Scene} scene @param {Partition} partition @param {Axis} axis */
function brokerLanes(scene, partition, axis) {
  const plot = partition.lanes.length > 0 ? PLOT : 0;
  const height = offsetScale(scene, partition);
  const x = (/** @type {number} */ at) => axis.x({ at, ms: 0 });
  const y = (/** @type {number} */ offset) => STRIP + plot - height(offset);
  return brokersOf(partition).flatMap((broker) => {
    const conditions = conditionsOf(scene.model.nodes.find((it) => Number(it.id) === broker));
    const held = spansOf(roles(scene, partition, broker, conditions), axis).filter(({ left, right }) => right > left);
    if (held.length === 0) return [];
    const { areas, labels } = drawLog(scene, partition, broker, x, y);
    const ailments = drawSpans(spansOf(conditions, axis), STRIP + plot);
    const floor = element("rect", { x: 0, y: STRIP, width: axis.width, height: plot, class: "floor" });
    const bands = [...drawSpans(held, 0), ...drawGaps(partition, x, STRIP + plot), ...ailments];
    const drawing = {
      height: STRIP + plot + (ailments.length > 0 ? STRIP : 0),
      areas: [floor, ...areas],
      bands,
      labels,
    };
    const name = [
      element("span", {}, `Broker ${broker}`),
      plot > 0 && element("small", {}, `its log of ${shortened(partition.name, 28)}`),
    ];
    return lane(
      `broker ${broker}`,
      name,
      `Broker ${broker}: ${held.map((it) => it.text).join("; ")}`,
      axis,
      drawing,
      10,
    );
  });
}
