// Builds and updates the page. Strings only ever become text nodes, never markup.

/** @typedef {Node | string | number | null | undefined | false} Child */
/** @typedef {Record<string, string | number | boolean | null | undefined | ((event: Event) => void)>} Attributes */

const SVG_TAGS = new Set(["svg", "path", "line"]);
const HANDLERS = /** @type {const} */ (["onclick", "onsubmit", "onchange"]);

/**
 * @param {string} name A tag, with any classes after dots.
 * @param {Attributes} attributes
 * @param {(Child | Child[])[]} children
 * @returns {Element}
 */
export function el(name, attributes = {}, ...children) {
  const [tag = "div", ...classes] = name.split(".");
  const element = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  element.classList.add(...classes);
  for (const [key, value] of Object.entries(attributes)) {
    if (typeof value === "function") Object.assign(element, { [key]: value });
    else if (value != null && value !== false)
      element.setAttribute(key, value === true ? "" : String(value));
  }
  element.append(...nodes(children.flat()));
  return element;
}

/** @param {Child[]} children */
function nodes(children) {
  const shown = children.filter((child) => child != null && child !== false);
  return shown.map((child) => (child instanceof Node ? child : new Text(String(child))));
}

/**
 * Changes only what differs, so that focus, selection and typing survive a refresh.
 * @param {Element} parent
 * @param {Child[]} children
 */
export function patch(parent, children) {
  const wanted = nodes(children);
  const keyed = new Map(
    [...parent.children].filter((child) => child.id).map((child) => [child.id, child]),
  );
  wanted.forEach((next, at) => {
    const here = parent.childNodes[at] ?? null;
    const known = next instanceof Element && next.id ? keyed.get(next.id) : here;
    const fits =
      known?.nodeName === next.nodeName &&
      !(known instanceof Element && next instanceof Element && known.id !== next.id);
    const node = fits ? update(known, next) : next;
    if (node !== here) parent.insertBefore(node, here);
  });
  while (parent.childNodes.length > wanted.length) parent.lastChild?.remove();
}

/**
 * @param {Node} node
 * @param {Node} next
 */
function update(node, next) {
  if (!(node instanceof Element && next instanceof Element)) {
    if (node.nodeValue !== next.nodeValue) node.nodeValue = next.nodeValue;
    return node;
  }
  // Whether a <details> is open is the reader's choice.
  for (const name of node.getAttributeNames())
    if (name !== "open" && !next.hasAttribute(name)) node.removeAttribute(name);
  for (const { name, value } of next.attributes)
    if (node.getAttribute(name) !== value) node.setAttribute(name, value);
  if (node instanceof HTMLElement && next instanceof HTMLElement) {
    for (const handler of HANDLERS) Object.assign(node, { [handler]: next[handler] });
  }
  patch(node, [...next.childNodes]);
  return node;
}
