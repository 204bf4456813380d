// Puts the page together. The address says what the reader has chosen, and nothing else changes that.

/** The room for a lane's name in a page of at least each width. In a narrower one, the name stands above its lane. */
const GUTTERS = [
  { from: 900, room: 160 },
  { from: 540, room: 112 },
];

/** @type {Hunt | null} */
const hunt = JSON.parse(part("hunt").textContent);
let model = modelOf(JSON.parse(part("data").textContent));
const firstLink = linkTo(firstView(model));
let drawnWidth = 0;

/** @param {boolean} hasMoved Whether the reader has just chosen something. */
function show(hasMoved) {
  drawnWidth = part("main").clientWidth;
  const width = drawnWidth - (GUTTERS.find((it) => drawnWidth >= it.from)?.room ?? 0);
  const view = viewAt(model, location.hash || firstLink);
  const scene = model.end.at > 0 ? sceneOf(model, view, width) : undefined;
  const { text, details } = model.headline;
  const { activeElement } = document;
  const list = document.getElementById("events");
  const wasAtEnd = !list || list.scrollTop + list.clientHeight >= list.scrollHeight - 4;
  const leaders = leaderTable(model);
  const accounts = (hunt?.accounts ?? model.accounts).map(account);
  // What a hunt has tried comes after the story of its failure.
  const last = hunt ? 1 : 0;
  patch(part("source"), model.source);
  patch(part("main"), [
    verdict(hunt?.headline ?? model.headline),
    accounts.slice(0, accounts.length - last),
    hunt?.rerun &&
      element(
        "section",
        { id: "rerun" },
        element("h2", {}, hunt.rerun),
        [`${text}.`, ...details].map((it) => element("p", {}, it)),
      ),
    findingList(model, view),
    model.wall_clock && leaders,
    scene && overview(model, view, width),
    !model.wall_clock && leaders,
    scene && story(scene, width),
    accounts.slice(accounts.length - last),
  ]);
  patch(part("limits"), scene && element("p", {}, limits(scene).join(" ")));
  if (!scene) return;
  const select = /** @type {HTMLSelectElement} */ (part("picker"));
  if (select.value !== keyOf(view.subject)) select.value = keyOf(view.subject);
  if (activeElement instanceof HTMLElement && activeElement !== document.activeElement)
    activeElement.focus({ preventScroll: true });
  if (hasMoved || (model.live && !scene.current && wasAtEnd)) scrollEvents(model.live && !scene.current);
}

/**
 * Brings the events that the chart shows into the list's view, unless the reader is at one in the list.
 * @param {boolean} isFollowing
 */
function scrollEvents(isFollowing) {
  const list = document.getElementById("events");
  if (!list || list.contains(document.activeElement)) return;
  const [first, current] = [".drawn, .cause", "[aria-current]"].map(
    (it) => /** @type {HTMLElement | null} */ (list.querySelector(it)),
  );
  const toShowCurrent = current ? current.offsetTop + 2 * current.offsetHeight - list.clientHeight : 0;
  list.scrollTop = isFollowing ? list.scrollHeight : Math.max(first?.offsetTop ?? 0, toShowCurrent);
}

function goToStory() {
  document.getElementById("subject")?.focus({ preventScroll: true });
  document.getElementById("story")?.scrollIntoView();
}

/** @param {string} hash */
function go(hash) {
  if (hash !== location.hash) history.pushState(null, "", hash);
  show(true);
}

document.addEventListener("click", (event) => {
  const target = event.target instanceof Element ? event.target.closest("a[href], [data-href], [data-list]") : null;
  if (!target || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  const list = target.getAttribute("data-list");
  if (list !== null) {
    if (!expanded.delete(list)) expanded.add(list);
    return show(false);
  }
  const isInStory = part("story").contains(target);
  go(target.getAttribute("href") ?? target.getAttribute("data-href") ?? "");
  if (!isInStory || !target.isConnected) goToStory();
});
document.addEventListener("change", ({ target }) => {
  const subject = target instanceof HTMLSelectElement && model.subjects.get(target.value);
  if (subject) go(linkTo({ subject }));
});
addEventListener("hashchange", () => {
  show(true);
  if (location.hash) goToStory();
});
new ResizeObserver(() => part("main").clientWidth !== drawnWidth && requestAnimationFrame(() => show(false))).observe(
  part("main"),
);

show(true);
// An output's last lines say most.
for (const block of document.querySelectorAll("pre")) block.scrollTop = block.scrollHeight;
if (location.hash) goToStory();
if (model.live) {
  keepUp((page) => {
    model = modelOf(page);
    show(false);
  });
}
