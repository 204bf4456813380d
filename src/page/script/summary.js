// What the page says first: the verdict, a hunt's failures, the findings and the leaders' changes.

const LISTED_FINDINGS = 3;
const LISTED_LEADERS = 8;

/** @param {Headline} headline */
function verdict({ tone, text, details }) {
  return element(
    "section",
    { id: "verdict", class: tone },
    element("h1", {}, text),
    details.map((it) => element("p", {}, it)),
  );
}

/** @param {[label: string, value: Child][]} fields */
function definitions(fields) {
  const given = fields.filter(([, value]) => nodesOf(value).length > 0);
  return element(
    "dl",
    {},
    given.map(([label, value]) => [element("dt", {}, label), element("dd", {}, value)]),
  );
}

/** @param {Account} account @param {number} index */
function account({ heading, fields }, index) {
  const values = fields.map(({ label, code, text }) => {
    // What can scroll must be within reach of the keyboard.
    const block = code && element("pre", { tabindex: 0 }, code);
    return /** @type {[string, Child]} */ ([label, [block, text]]);
  });
  return element(
    "section",
    { class: "account card other", "data-key": `account ${index}` },
    element("h2", {}, heading),
    definitions(values),
  );
}

/** @param {Model} model @param {View} view @param {Finding} finding */
function findingRow(model, view, finding) {
  const { key, client_id, location, ms, causes } = finding;
  const link = { href: linkToFinding(model, finding), "aria-current": finding === view.finding && "true" };
  const commands = [...new Set(causes.map((it) => it.command))];
  const more = commands.length > 3 ? `, and ${commands.length - 3} earlier` : "";
  return element(
    "li",
    { "data-key": key },
    element("a", link, capitalised(finding.headline)),
    element("span", {}, client_id === null ? "" : `“${shortened(client_id, 60)}” on `, location),
    element("time", {}, clock(model, ms)),
    element(
      "span",
      { class: "faint" },
      commands.length > 0 ? `after ${commands.slice(-3).join(", ")}${more}` : "with no fault to blame",
    ),
  );
}

/** @param {Model} model @param {View} view */
function findingList(model, view) {
  if (model.kinds.length === 0) return null;
  const lists = model.kinds.map(({ name, total, is_allowed, findings }) => {
    const key = `${is_allowed ? "allowed " : ""}${name}`;
    const [shown, more] = abridged(key, findings, LISTED_FINDINGS, "findings");
    const heading = `${is_allowed ? "Allowed: " : ""}${capitalised(total)}`;
    const count = element("span", { class: "faint" }, ` · ${counted(findings.length, "finding")}`);
    const isAlone = model.findings.length === 1 && !is_allowed;
    const rows = element(
      "ul",
      {},
      shown.map((it) => findingRow(model, view, it)),
    );
    return element("div", { "data-key": key }, !isAlone && element("h3", {}, heading, count), rows, more);
  });
  return element("section", { id: "findings" }, element("h2", {}, "Findings"), lists);
}

/**
 * Which partitions changed leader, were elected uncleanly or have no leader.
 * @param {Model} model
 */
function leaderTable(model) {
  const { changed, unclean, offline } = model.leader_totals;
  // Beside a verdict on clients, leaders that only moved are no news.
  const rows = model.wall_clock ? model.leaders : model.leaders.filter((it) => it.unclean > 0 || it.is_offline);
  if (rows.length === 0) return null;
  const [shown, more] = abridged("leaders", rows, model.wall_clock ? LISTED_LEADERS : LISTED_FINDINGS, "partitions");
  const cell = (/** @type {boolean} */ isBad, /** @type {string} */ text) =>
    element("td", { class: isBad && "bad" }, text);
  const body = shown.map(({ name, id, changes, unclean, is_offline, is_deleted }) => {
    const subject = subjectAt(model, "partition", id);
    return element(
      "tr",
      { "data-key": id },
      element("td", {}, subject ? element("a", { href: linkTo({ subject }) }, subject.title) : name),
      cell(false, String(changes)),
      cell(unclean > 0, String(unclean)),
      cell(is_offline, is_offline ? "offline" : is_deleted ? "deleted" : "has a leader"),
    );
  });
  const heads = ["Partition", "Changes of leader", "Unclean elections", model.live ? "Now" : "At the end"];
  const totals = `${counted(changed, "partition")} changed leader, ${unclean} had an unclean election, and ${offline} ${model.live ? "have no leader" : "ended offline"}.`;
  const isPartial = model.wall_clock && model.leaders.length < changed;
  return element(
    "section",
    { id: "leaders" },
    element("h2", {}, "Leaders"),
    !model.wall_clock && element("p", {}, totals),
    isPartial && element("p", {}, `The worst ${model.leaders.length} are listed.`),
    element(
      "table",
      {},
      element(
        "thead",
        {},
        element(
          "tr",
          {},
          heads.map((it) => element("th", { scope: "col" }, it)),
        ),
      ),
      element("tbody", {}, body),
    ),
    more,
  );
}
