// Small pieces that several pages show.

import { el } from "./dom.js";

/** @import { Child } from "./dom.js" */
/** @import { Job } from "./api.js" */

/**
 * What `main.js` needs of a page.
 * @typedef {object} Page
 * @property {() => Promise<void>} [refresh] Called about once a second.
 * @property {() => Child[]} render
 */
/** @typedef {(action: () => Promise<unknown>) => Promise<void>} Act Runs a user's action, and shows its outcome. */

/** @param {number} number */
export const count = (number) => number.toLocaleString("en");

/** @param {number} number */
export const compact = (number) =>
  number.toLocaleString("en", { notation: "compact", maximumFractionDigits: 1 });

/** @param {number | null} usd */
export const money = (usd) => (usd === null ? "–" : `$${usd.toFixed(usd > 0 && usd < 1 ? 4 : 2)}`);

/** @param {number} seconds */
export function span(seconds) {
  if (seconds < 90) return `${Math.max(0, Math.round(seconds))} s`;
  if (seconds < 5400) return `${Math.round(seconds / 60)} min`;
  return seconds < 172_800
    ? `${Math.round(seconds / 3600)} h`
    : `${Math.round(seconds / 86_400)} d`;
}

/** @param {string} time */
export const ago = (time) =>
  el(
    "time",
    { datetime: time, title: time },
    `${span((Date.now() - Date.parse(time)) / 1000)} ago`,
  );

/** @param {string} state */
export const badge = (state) => el(`span.badge.${state}`, {}, state);

/** @param {Job} job */
export function bar({ state, progress }) {
  return el(`progress.${state}`, {
    max: Math.max(progress.chunks, 1),
    value: progress.succeeded + progress.failed,
    "aria-label": "Progress",
  });
}

/**
 * @param {string} label
 * @param {Child} value
 * @param {Child} [note]
 */
export const figure = (label, value, note) =>
  el("div.figure", {}, el("dt", {}, label), el("dd", {}, value, note && el("small", {}, note)));

/**
 * @param {string} title
 * @param {Child} aside
 * @param {(Child | Child[])[]} content
 */
export const card = (title, aside, ...content) =>
  el("section.card", {}, el("header", {}, el("h2", {}, title), aside), ...content);

/**
 * @param {string[]} headings Those that end in `#` head a column of numbers.
 * @param {{id?: string, cells: (Child | Child[])[]}[]} rows
 */
export function table(headings, rows) {
  /** @param {number} column */
  const kind = (column) => (headings[column]?.endsWith("#") ? ".number" : "");
  const head = el(
    "tr",
    {},
    headings.map((text, at) => el(`th${kind(at)}`, { scope: "col" }, text.replace(/#$/, ""))),
  );
  const body = rows.map(({ id, cells }) =>
    el(
      "tr",
      { id },
      cells.map((cell, at) => el(`td${kind(at)}`, {}, cell)),
    ),
  );
  return el("div.scrolls", {}, el("table", {}, el("thead", {}, head), el("tbody", {}, body)));
}

/**
 * @param {string} label
 * @param {() => void} onclick
 * @param {string} [kind]
 */
export const button = (label, onclick, kind = "plain") =>
  el(`button.${kind}`, { type: "button", onclick }, label);

/**
 * @param {string} label
 * @param {Element} control
 */
export const field = (label, control) => el("label.field", {}, el("span", {}, label), control);

/**
 * @param {(values: FormData) => void} send
 * @param {Child[]} content
 */
export function form(send, ...content) {
  /** @param {Event} event */
  const onsubmit = (event) => {
    event.preventDefault();
    if (event.currentTarget instanceof HTMLFormElement) send(new FormData(event.currentTarget));
  };
  return el("form", { onsubmit }, content);
}
