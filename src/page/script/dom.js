// Making elements, and bringing those on the page up to date. Text from the cluster only ever becomes a text node.

const SVG_TAGS = new Set(["svg", "g", "rect", "path", "line", "circle", "text", "title"]);

/**
 * An attribute that is false or undefined is left out, and so is such a child.
 * @param {string} tag @param {Attributes} [attributes] @param {Child[]} children @returns {Element}
 */
function element(tag, attributes = {}, ...children) {
  const made = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== undefined && value !== false) made.setAttribute(name, String(value));
  }
  for (const node of nodesOf(children)) made.appendChild(node);
  return made;
}

/** @param {Child} child @returns {Node[]} */
function nodesOf(child) {
  if (Array.isArray(child)) return child.flatMap(nodesOf);
  if (!child) return [];
  return [typeof child === "string" ? document.createTextNode(child) : child];
}

/** @param {string} id */
function part(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/**
 * What tells a node from its siblings, wherever among them it is.
 * @param {Node} node
 */
function identity(node) {
  return node instanceof Element ? (node.getAttribute("data-key") ?? node.getAttribute("id")) : null;
}

/**
 * Gives `parent` these children, but keeps the nodes that it has, and with them the focus, the selection, a scroll
 * position and an open list.
 * @param {Node} parent @param {Child} children
 */
function patch(parent, children) {
  const known = new Map([...parent.childNodes].map((node) => [identity(node), node]));
  const wanted = nodesOf(children);
  const identities = new Set(wanted.map(identity));
  for (const [key, node] of known) if (key !== null && !identities.has(key)) node.remove();
  let next = parent.firstChild;
  for (const node of wanted) {
    const key = identity(node);
    const old = key === null ? next : known.get(key);
    known.delete(key);
    if (!old || old.nodeName !== node.nodeName || identity(old) !== key) {
      parent.insertBefore(node, next);
      continue;
    }
    // Moving a node would take the focus from it, so those before it make way.
    while (old.parentNode === parent && next && next !== old) next = removeAndGoOn(next);
    if (next === old) next = old.nextSibling;
    else parent.insertBefore(old, next);
    update(old, node);
  }
  while (next) next = removeAndGoOn(next);
}

/** @param {ChildNode} node */
function removeAndGoOn(node) {
  const next = node.nextSibling;
  node.remove();
  return next;
}

/** @param {Node} old @param {Node} node */
function update(old, node) {
  if (old.isEqualNode(node)) return;
  if (!(old instanceof Element && node instanceof Element)) {
    old.nodeValue = node.nodeValue;
    return;
  }
  for (const name of old.getAttributeNames()) if (!node.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of node.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  patch(old, [...node.childNodes]);
}

/** @param {number} count @param {string} noun */
function counted(count, noun) {
  return `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
}

/** @param {string} words */
function capitalised(words) {
  return words.charAt(0).toUpperCase() + words.slice(1);
}

/**
 * Cuts out the middle, since names differ at their ends.
 * @param {string} name @param {number} most
 */
function shortened(name, most) {
  const letters = [...name];
  if (letters.length <= most) return name;
  const head = Math.floor(most / 2) - 1;
  return `${letters.slice(0, head).join("")}…${letters.slice(head + 1 - most).join("")}`;
}

/** The lists that the reader has asked to see whole. */
const expanded = new Set();

/**
 * The first of a list, and a button for the rest.
 * @template T @param {string} key @param {T[]} items @param {number} most @param {string} noun
 * @returns {[T[], Child]}
 */
function abridged(key, items, most, noun) {
  if (items.length <= most + 1) return [items, null];
  const isWhole = expanded.has(key);
  const attributes = {
    type: "button",
    class: "more",
    "data-key": `more ${key}`,
    "data-list": key,
    "aria-expanded": String(isWhole),
  };
  const button = element("button", attributes, isWhole ? `Show fewer ${noun}` : `Show all ${items.length} ${noun}`);
  return [isWhole ? items : items.slice(0, most), button];
}
