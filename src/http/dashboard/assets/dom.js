// Builds and updates the page. Strings only ever become text nodes, never markup.
//
// A page builds all its elements anew on each render, and `patch` changes the document to match.
// An element is reused only for one with the same tag and `key`, so a control that has the focus or
// is under the pointer never turns into another.

/** @import { Child } from "./types.js" */
/** @typedef {Record<string, string | number | boolean | null | undefined | ((event: Event) => void)>} Attributes */

const SVG_TAGS = new Set(["svg", "path", "line"]);
/** A control's state, which the attribute of the same name would only give a default for. */
const LIVE_PROPERTIES = new Set(["value", "checked"]);

/** @type {WeakMap<Node, {identity: string, properties: Attributes}>} */
const built = new WeakMap();

/**
 * @param {string} name A tag, with any classes after dots.
 * @param {Attributes} attributes `key` tells it from its siblings. By default its classes do.
 * @param {Child[]} children
 * @returns {Element}
 */
export function el(name, { key, ...attributes } = {}, ...children) {
  const [tag = "div", ...classes] = name.split(".");
  const element = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  element.classList.add(...classes);
  /** @type {Attributes} */
  const properties = {};
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function" || LIVE_PROPERTIES.has(name)) properties[name] = value;
    else if (value != null && value !== false)
      element.setAttribute(name, value === true && !name.startsWith("aria-") ? "" : String(value));
  }
  element.append(...nodes(children));
  built.set(element, { identity: key === undefined ? name : `${tag} ${key}`, properties });
  return Object.assign(element, properties);
}

/**
 * @param {Child} child
 * @returns {Node[]}
 */
function nodes(child) {
  if (Array.isArray(child)) return child.flatMap(nodes);
  if (child == null || child === false || child === "") return [];
  return [child instanceof Node ? child : new Text(String(child))];
}

/** @param {Node} node */
const identity = (node) => built.get(node)?.identity ?? node.nodeName;

/**
 * Changes only what differs, so that focus, selection and typing survive a refresh.
 * @param {Element} parent
 * @param {Child} children
 */
export function patch(parent, children) {
  const unused = Map.groupBy([...parent.childNodes], identity);
  const wanted = nodes(children).map((next) => {
    const known = unused.get(identity(next))?.shift();
    return known ? update(known, next) : next;
  });
  // Removing comes first, so that the nodes that stay need not move. Moving one drops its focus.
  for (const node of [...unused.values()].flat()) node.remove();
  wanted.forEach((node, at) => {
    const here = parent.childNodes[at] ?? null;
    if (node !== here) parent.insertBefore(node, here);
  });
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
  // Once a <details> is there, whether it is open is the reader's choice.
  for (const name of node.getAttributeNames())
    if (name !== "open" && !next.hasAttribute(name)) node.removeAttribute(name);
  for (const { name, value } of next.attributes)
    if (name !== "open" && node.getAttribute(name) !== value) node.setAttribute(name, value);
  patch(node, [...next.childNodes]);
  for (const [name, value] of Object.entries(built.get(next)?.properties ?? {}))
    if (Reflect.get(node, name) !== value) Reflect.set(node, name, value);
  return node;
}
