// Draws one scene. It shares its scope with page.js, which follows it in the page.

const WIDTH = 1160;
const GUTTER = 78;
const HEAD = 56;
const STRIP = 18;
const PLOT = 72;
const LANE_GAP = 10;
const CHAR_WIDTH = 7.2;

/**
 * @param {Element} parent
 * @param {string} tag
 * @param {Record<string, string | number>} attributes
 * @param {string} [text]
 */
function shape(parent, tag, attributes, text = "") {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
  element.textContent = text;
  return parent.appendChild(element);
}

/** @param {string} text @param {number} width */
function fitted(text, width) {
  const room = Math.floor(width / CHAR_WIDTH);
  if (text.length <= room) return text;
  return room < 4 ? "" : `${text.slice(0, room - 1)}…`;
}

/** @param {number[]} values */
function distinct(values) {
  return [...new Set(values)].sort((a, b) => a - b);
}

/**
 * Puts each knot at its place, and what lies between in proportion. Time and offsets are both drawn so, or a
 * failure that takes a millisecond and three records could not be seen.
 * @param {number[]} knots In rising order.
 * @param {number[]} places
 * @returns {Scale}
 */
function scale(knots, places) {
  return (value) => {
    const next = knots.findIndex((knot) => knot >= value);
    if (next <= 0) return places[next === 0 ? 0 : places.length - 1];
    const share = (value - knots[next - 1]) / (knots[next] - knots[next - 1]);
    return places[next - 1] + share * (places[next] - places[next - 1]);
  };
}

/** @param {Partition} partition */
function brokersOf(partition) {
  const assigned = partition.states.kept.flatMap((state) => state.replicas);
  return distinct([...assigned, ...Object.keys(partition.lanes).map(Number)]);
}

/**
 * The samples in the scene, beginning with the one that holds at its start.
 * @param {Scene} scene
 * @param {Sample[]} samples
 */
function visible(scene, samples) {
  const start = samples.findLastIndex(([at]) => at <= scene.from);
  return samples.slice(Math.max(start, 0)).filter(([at]) => at < scene.to);
}

/** @param {Scene} scene @returns {Scale} */
function timeScale(scene) {
  const column = (WIDTH - GUTTER) / (scene.notes.length + 0.2);
  const places = scene.notes.map((_, index) => GUTTER + column * (index + 0.2));
  return scale([scene.from, ...scene.notes.map((note) => note.at), scene.to], [GUTTER, ...places, WIDTH]);
}

/** From an offset to its height above a lane's floor. @param {Scene} scene @returns {Scale} */
function offsetScale(scene) {
  const moments = [scene.from + 1, ...scene.notes.map((note) => note.at), scene.to];
  const lanes = Object.values(scene.partition.lanes).map((samples) => visible(scene, samples));
  const around = lanes.flatMap((samples) => [
    ...samples.slice(0, 1),
    ...moments.flatMap((moment) => samples.filter(([at]) => at < moment).slice(-1)),
  ]);
  const cuts = scene.notes.flatMap((note) => note.dropped ?? []);
  const knots = distinct([0, ...cuts, ...around.flatMap(([, end, watermark]) => [end, watermark])]);
  return scale(knots, knots.map((_, index) => ((PLOT - 15) * index) / Math.max(knots.length - 1, 1)));
}

/** @param {Scene} scene @param {number} broker @returns {Band[]} */
function roles(scene, broker) {
  const states = scene.partition.states.kept;
  const samples = scene.partition.lanes[broker] ?? [];
  const conditions = scene.page.conditions.kept.filter((condition) => condition.node === broker);
  // A broker learns of each election a moment late, which is only worth showing if it outlasts the next event.
  const moments = distinct([...states, ...scene.notes].map(({ at }) => at));
  return moments.map((at, index) => {
    const state = states.findLast((it) => it.at <= at);
    const until = moments[index + 1] ?? scene.to;
    const believed = samples.findLast(([sampled]) => sampled < until)?.[3] ?? null;
    const isDown = ["down", "starting"].includes(conditions.findLast((it) => it.at < until)?.text ?? "");
    if (!state?.replicas.includes(broker)) return { at, style: "", text: "" };
    const brief = `epoch ${state.epoch}`;
    if (state.leader === broker) return { at, style: "leader", text: `LEADER, ${brief}`, brief };
    if (believed !== null && !isDown) return { at, style: "stale", text: `thinks it leads, epoch ${believed}` };
    if (state.isr.includes(broker)) return { at, style: "synced", text: "follower, in sync", brief: "in sync" };
    return { at, style: "behind", text: "out of sync" };
  });
}

/** @param {Scene} scene @param {number} broker @returns {Band[]} */
function ailments(scene, broker) {
  const conditions = scene.page.conditions.kept.filter((condition) => condition.node === broker);
  return conditions.map(({ at, text }) => ({ at, text, style: text === "down" ? "down" : "ailing" }));
}

/**
 * Each run of bands with one text, from its left edge to its right.
 * @param {Band[]} bands
 * @param {Scale} x
 */
function spans(bands, x) {
  const runs = bands.filter((band, index) => band.text !== bands[index - 1]?.text);
  return runs
    .map((band, index) => ({ ...band, left: x(band.at), width: x(runs[index + 1]?.at ?? Infinity) - x(band.at) }))
    .filter((span) => span.text && span.width > 0);
}

/** @param {Element} lane @param {Band[]} bands @param {Scale} x @param {number} y */
function drawStrip(lane, bands, x, y) {
  for (const { left, width, style, text, brief } of spans(bands, x)) {
    const band = shape(lane, "rect", { x: left, y, width, height: STRIP, class: `band ${style}` });
    shape(band, "title", {}, text);
    const words = fitted(text, width - 8) === text ? text : fitted(brief ?? text, width - 8);
    shape(lane, "text", { x: left + 6, y: y + 13, class: style }, words);
  }
}

/**
 * The outline of a value that holds from each sample to the next.
 * @param {Sample[]} samples
 * @param {Scale} x
 * @param {(sample: Sample) => number} y
 */
function stairs(samples, x, y) {
  return `M${x(samples[0][0])},${y(samples[0])}${samples.map((it) => `H${x(it[0])}V${y(it)}`).join("")}`;
}

/**
 * The ends of a broker's log that it dropped at `at`, and one that it has yet to drop.
 * @param {Scene} scene
 * @param {number} broker
 */
function doomed(scene, broker) {
  const notes = scene.partition.notes.kept;
  const fate = "the next leader never got them";
  const losses = notes.flatMap(({ at, node, dropped, gap }) =>
    node === broker && dropped ? [{ at, from: dropped[0], fate: gap ? fate : "dropped later" }] : [],
  );
  const last = notes.findLast(({ kind, node }) => kind === "election" && node !== null);
  if (last?.gap?.holder !== broker || losses.some(({ at }) => at > last.at)) return losses;
  return [...losses, { at: Infinity, from: last.gap.from, fate }];
}

/** @param {Element} lane @param {Scene} scene @param {number} broker @param {Scale} x @param {Scale} y */
function drawLog(lane, scene, broker, x, y) {
  const samples = visible(scene, scene.partition.lanes[broker] ?? []);
  if (samples.length === 0) return;
  const end = `${stairs(samples, x, (it) => y(it[1]))}H${WIDTH}`;
  const watermark = `${stairs(samples, x, (it) => y(it[2]))}H${WIDTH}`;
  const toFloor = `V${y(0)}H${x(samples[0][0])}Z`;
  shape(lane, "path", { d: end + toFloor, class: "uncommitted" });
  shape(lane, "path", { d: watermark + toFloor, class: "committed" });
  for (const { at, from, fate } of doomed(scene, broker)) {
    const before = samples.filter(([sampled]) => sampled < at);
    const held = before.slice(before.findLastIndex((it) => it[1] <= from) + 1);
    if (held.length === 0 || at <= scene.from) continue;
    const d = `${stairs(held, x, (it) => y(it[1]))}H${x(at)}V${y(from)}H${x(held[0][0])}Z`;
    shape(lane, "path", { d, class: "doomed" });
    const to = held[held.length - 1][1];
    const [since] = held[held.findLastIndex((it) => it[1] !== to) + 1];
    const range = to - from === 1 ? `offset ${from}` : `offsets ${from}–${to - 1}`;
    const words = [`${range}: ${fate}`, range].find((it) => fitted(it, x(at) - x(since) - 8) === it);
    const place = { x: (x(since) + x(at)) / 2, y: (y(from) + y(to)) / 2 + 4, class: "middle fate" };
    if (words && y(from) - y(to) >= 12) shape(lane, "text", place, words);
  }
  shape(lane, "path", { d: watermark, class: "watermark" });
  shape(lane, "path", { d: end, class: "end" });
}

/**
 * Writes the log end and the high watermark before each event, where they have changed.
 * @param {Element} lane @param {Scene} scene @param {number} broker @param {Scale} x @param {Scale} y
 */
function drawOffsets(lane, scene, broker, x, y) {
  const samples = visible(scene, scene.partition.lanes[broker] ?? []);
  let [lastEnd, lastWatermark] = [0, 0];
  for (const moment of [...scene.notes.slice(1).map((note) => note.at), scene.to]) {
    const [, end, watermark] = samples.findLast(([at]) => at < moment) ?? [0, 0, 0];
    const right = x(moment) - 4;
    if (end !== lastEnd) shape(lane, "text", { x: right, y: y(end) - 3, class: "right halo" }, `end ${end}`);
    if (watermark > 0 && watermark !== end && (watermark !== lastWatermark || lastWatermark === lastEnd)) {
      const below = Math.min(y(watermark) + 12, y(0) - 2);
      shape(lane, "text", { x: right, y: below, class: "right watermark" }, `HW ${watermark}`);
    }
    [lastEnd, lastWatermark] = [end, watermark];
  }
}

/** @param {Element} lane @param {Scene} scene @param {number} broker @param {Scale} x @param {number} plot */
function drawLane(lane, scene, broker, x, plot) {
  const height = offsetScale(scene);
  const y = (/** @type {number} */ offset) => STRIP + plot - height(offset);
  shape(lane, "text", { x: 0, y: 14, class: "name" }, `Broker ${broker}`);
  shape(lane, "rect", { x: GUTTER, y: STRIP, width: WIDTH - GUTTER, height: plot, class: "floor" });
  if (plot > 0) shape(lane, "text", { x: 0, y: STRIP + plot - 4, class: "hint" }, "its log");
  drawLog(lane, scene, broker, x, y);
  drawStrip(lane, roles(scene, broker), x, 0);
  drawStrip(lane, ailments(scene, broker), x, STRIP + plot);
  drawOffsets(lane, scene, broker, x, y);
  for (const { at, node, kind, dropped } of scene.notes) {
    if (node !== broker || !dropped) continue;
    shape(lane, "line", { x1: x(at), x2: x(at), y1: y(dropped[0]), y2: y(dropped[1]), class: `pin ${kind}` });
    const count = `${dropped[1] - dropped[0]} dropped`;
    shape(lane, "text", { x: x(at) + 5, y: y(dropped[1]) + 2, class: `label halo ${kind}` }, count);
  }
}

/** @param {Element} chart @param {Scene} scene */
function drawChart(chart, scene) {
  const brokers = brokersOf(scene.partition);
  const plot = Object.keys(scene.partition.lanes).length > 0 ? PLOT : 0;
  const pitch = 2 * STRIP + plot + LANE_GAP;
  const bottom = HEAD + brokers.length * pitch - LANE_GAP;
  const x = timeScale(scene);
  const room = (2 * (WIDTH - GUTTER)) / (scene.notes.length + 0.2) - 8;
  chart.replaceChildren();
  chart.setAttribute("viewBox", `0 0 ${WIDTH} ${bottom + 4}`);
  brokers.forEach((broker, index) => {
    const lane = shape(chart, "g", { class: "lane", transform: `translate(0 ${HEAD + index * pitch})` });
    drawLane(lane, scene, broker, x, plot);
  });
  scene.notes.forEach((note, index) => {
    const [mark, at] = [shape(chart, "g", { class: `mark ${note.kind}` }), x(note.at)];
    const label = fitted(note.label, Math.min(room, 2 * (WIDTH - at)));
    shape(mark, "title", {}, note.text);
    shape(mark, "line", { x1: at, x2: at, y1: HEAD - 6, y2: bottom, class: "rule" });
    shape(mark, "circle", { cx: at, cy: HEAD - 14, r: 10 });
    shape(mark, "text", { x: at, y: HEAD - 10, class: "number middle" }, String(scene.first + index));
    shape(mark, "text", { x: at, y: index % 2 ? 12 : 27, class: "label middle" }, label);
  });
}
