// The shapes that lanes are made of. One unit is one pixel, so text has its size in a window of any width.

const STRIP = 18;
/** The least width of something that took no time. */
const SLIVER = 2;
const ruler = /** @type {CanvasRenderingContext2D} */ (document.createElement("canvas").getContext("2d"));

/**
 * As if it were bold, which some is.
 * @param {string} text
 */
function widthOf(text) {
  ruler.font = "600 12px system-ui, sans-serif";
  return ruler.measureText(text).width;
}

/** @param {string} text @param {number} width */
function fitted(text, width) {
  if (width < 8) return "";
  if (widthOf(text) <= width) return text;
  let room = Math.min(text.length, Math.floor(width / 6));
  while (room >= 5 && widthOf(`${text.slice(0, room)}…`) > width) room--;
  return room < 5 ? "" : `${text.slice(0, room).trimEnd()}…`;
}

/** @param {number} value */
function rounded(value) {
  return Math.round(value * 10) / 10;
}

/**
 * Puts each knot at its place, and what lies between in proportion.
 * @param {number[]} knots In rising order. @param {number[]} places @returns {(value: number) => number}
 */
function scale(knots, places) {
  return (value) => {
    const next = knots.findIndex((knot) => knot >= value);
    if (next <= 0) return rounded(places[next === 0 ? 0 : places.length - 1]);
    const share = (value - knots[next - 1]) / (knots[next] - knots[next - 1]);
    return rounded(places[next - 1] + share * (places[next] - places[next - 1]));
  };
}

/**
 * Each run of phases with one text. The last lasts to the end.
 * @param {Phase[]} phases @param {Axis} axis @returns {Span[]}
 */
function spansOf(phases, axis) {
  const runs = phases.filter((phase, index) => phase.text !== phases[index - 1]?.text);
  return runs
    .map((phase, index) => ({
      ...phase,
      left: axis.x(phase),
      right: index + 1 < runs.length ? axis.x(runs[index + 1]) : axis.width,
    }))
    .filter(({ text, left, right }) => text && right > 0 && left < axis.width);
}

/**
 * A fault or an error, for as long as it lasted.
 * @param {Note} note @param {Axis} axis @param {Page} page @returns {Span}
 */
function spanOfNote(note, axis, page) {
  const right = note.is_open && note.kind === "fault" ? axis.width : axis.x(note.until ?? note);
  return {
    left: axis.x(note),
    right,
    style: note.kind,
    text: note.label,
    tip: `${clock(page, note.ms)}: ${note.text}`,
  };
}

/** @param {Span[]} spans @param {number} y */
function drawSpans(spans, y) {
  return spans.map(({ left, right, style, text, brief, isWordless, tip, href }, index) => {
    const width = rounded(Math.max(right - left - 1, SLIVER));
    // Where there is no room for another row, the next span covers this one.
    const covered = spans[index + 1]?.left >= left ? spans[index + 1].left : Infinity;
    const room = isWordless ? 0 : Math.min(width, covered - left) - 8;
    const words = fitted(text, room) === text ? text : fitted(brief ?? text, room);
    return element(
      "g",
      { class: `band ${style}`, "data-href": href },
      element(
        "rect",
        { x: left + 0.5, y: y + 0.5, width, height: STRIP - 1, rx: 2 },
        element("title", {}, tip ?? text),
      ),
      words && element("text", { x: left + 5, y: y + 13 }, words),
    );
  });
}

/**
 * Puts spans that overlap in different rows. What finds no room goes in the last.
 * @param {Span[]} spans In the order in which they begin. @param {number} most
 */
function packed(spans, most) {
  /** @type {Span[][]} */
  const rows = [];
  for (const span of spans) {
    const free = rows.find((row) => row[row.length - 1].right <= span.left + SLIVER) ?? rows[most - 1];
    if (free) free.push(span);
    else rows.push([span]);
  }
  return rows;
}

/**
 * The outline of a value that holds from each point to the next.
 * @param {[number, number][]} points
 */
function stairs(points) {
  return `M${points[0]}${points.map(([x, y]) => `H${x}V${rounded(y)}`).join("")}`;
}

/**
 * Labels, each on a plate so that no line strikes through it. One that would cover an earlier one is left out.
 * @param {Label[]} labels @param {number} room
 */
function drawLabels(labels, room) {
  /** @type {{ left: number, right: number, y: number }[]} */
  const taken = [];
  return labels.flatMap(({ text, x, y, anchor, style }) => {
    const width = widthOf(text) * (style.match(/label|fate/) ? 1 : 0.92) + 4;
    const left = rounded(Math.max(Math.min(x - width * anchor, room - width - 2), 2));
    if (taken.some((it) => it.left < left + width && left < it.right && Math.abs(it.y - y) < 14)) return [];
    taken.push({ left, right: left + width, y });
    return [
      element("rect", {
        x: left,
        y: rounded(y - 11),
        width: rounded(width),
        height: 14,
        rx: 3,
        class: `plate ${style}`,
      }),
      element("text", { x: rounded(left + width / 2), y: rounded(y), "text-anchor": "middle", class: style }, text),
    ];
  });
}

/**
 * Covers the stretches of a story that were dropped.
 * @param {Story<Moment>} story @param {(at: number) => number} x @param {number} height
 */
function drawGaps({ gaps }, x, height) {
  const seen = gaps.filter(([from, to]) => x(to) - x(from) > SLIVER);
  return seen.map(([from, to]) =>
    element(
      "rect",
      { x: x(from), y: 0.5, width: x(to) - x(from), height: height - 1, class: "unknown" },
      element("title", {}, "Not kept"),
    ),
  );
}

/**
 * A drawing with its name beside it.
 * @param {string} key
 * @param {Child} name
 * @param {string} description
 * @param {Axis} axis
 * @param {Drawing} drawing
 * @param {number} below The room to leave.
 */
function lane(key, name, description, axis, { height, areas, bands, labels }, below) {
  const guides = axis.guides.map(({ x, style }) =>
    element("line", { x1: x, x2: x, y1: 0, y2: height + below, class: `guide ${style}` }),
  );
  const attributes = { width: axis.width, height: height + below, role: "img", "aria-label": description };
  const drawn = element("svg", attributes, areas, guides, bands, drawLabels(labels, axis.width));
  return element("div", { class: "lane", "data-key": key }, element("div", { class: "name" }, name), drawn);
}
