// Small pieces that several pages show.

import { now } from "./api.js";
import { el } from "./dom.js";
import { duration } from "./format.js";

/** @import { Child, Job } from "./types.js" */

/** @param {string} time */
export function ago(time) {
  const text = `${duration((now() - Date.parse(time)) / 1000)} ago`;
  return el("time", { datetime: time, title: time }, text);
}

/** @param {string} state */
export const badge = (state) => el(`span.badge.${state}`, {}, state);

/** @param {Job} job */
export const bar = ({ state, progress }) =>
  el(`progress.${state}`, {
    max: Math.max(progress.chunks, 1),
    value: progress.succeeded + progress.failed,
    "aria-label": "Progress",
  });

/**
 * One line, cut off if it is long. Pointing at it shows the whole.
 * @param {string} text
 */
export const clipped = (text) => el("span.clipped", { title: text }, text);

/**
 * @param {string} tone The name of a job's state.
 * @param {Child[]} content
 */
export const notice = (tone, ...content) => el(`p.notice.${tone}`, {}, content);

/**
 * @param {string} label
 * @param {Child} value
 * @param {Child} [note]
 */
export const figure = (label, value, note) =>
  el("div.figure", {}, el("dt", {}, label), el("dd", {}, value, note && el("small", {}, note)));

/**
 * A list of names and values, without the names that have none.
 * @param {[string, Child][]} entries
 */
export function facts(entries) {
  const given = entries.filter(([, value]) => value);
  const pairs = given.map(([name, value]) => [el("dt", {}, name), el("dd", {}, value)]);
  return el("dl.facts", {}, pairs);
}

/**
 * @param {string} title
 * @param {Child} aside
 * @param {Child[]} content
 */
export const card = (title, aside, ...content) =>
  el("section.card", { key: title }, el("header", {}, el("h2", { title }, title), aside), content);

/**
 * @param {string[]} columns Each is a heading, with any classes of its cells after dots.
 * @param {{key: string | number, cells: Child[]}[]} rows
 */
export function table(columns, rows) {
  const parsed = columns.map((column) => column.split("."));
  /**
   * @param {string} tag
   * @param {number} column
   */
  const name = (tag, column) => [tag, ...(parsed[column]?.slice(1) ?? [])].join(".");
  const head = parsed.map(([heading], at) => el(name("th", at), { scope: "col" }, heading));
  const body = rows.map(({ key, cells }) => {
    const content = cells.map((cell, at) => el(name("td", at), {}, cell));
    return el("tr", { key }, content);
  });
  const parts = [el("thead", {}, el("tr", {}, head)), el("tbody", {}, body)];
  return el("div.scrolls", {}, el("table", {}, parts));
}

/**
 * A disabled button keeps its place and the focus.
 * @param {string} label
 * @param {() => void} onPress Gets no arguments.
 * @param {{kind?: string, disabled?: boolean}} [options]
 */
export function button(label, onPress, { kind = "plain", disabled = false } = {}) {
  const onclick = () => disabled || onPress();
  return el(
    `button.${kind}`,
    { key: label, type: "button", "aria-disabled": disabled, onclick },
    label,
  );
}

/**
 * @param {string} label
 * @param {boolean} disabled
 */
export const submitButton = (label, disabled) =>
  el("button.primary", { key: label, "aria-disabled": disabled }, label);

/**
 * @param {string} label
 * @param {Element} control
 * @param {string} [option] What the API, and so an error message, calls the setting.
 */
export const field = (label, control, option) =>
  el(
    "label.field",
    { key: label },
    el("span", {}, label, option && el("code", {}, option)),
    control,
  );

/**
 * @param {[string, string][]} choices Each value with its text.
 * @returns {Element[]}
 */
export const options = (choices) =>
  choices.map(([value, text]) => el("option", { key: value, value }, text));

/**
 * An event handler that gets the new value of a text field or a select.
 * @param {(value: string) => void} use
 * @returns {(event: Event) => void}
 */
export const withValue = (use) => (event) =>
  use(/** @type {HTMLInputElement} */ (event.target).value);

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
