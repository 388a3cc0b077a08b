// The fields of the form for a new job. Each shows and changes one entry of the draft.

import { el } from "./dom.js";
import { changeDraft, draft, entered } from "./draft.js";
import { button, field, options, withValue } from "./widgets.js";

/** @import { Attributes } from "./dom.js" */
/** @import { Me } from "./types.js" */

/** @type {[string, string][]} */
const FORMATS = [
  ["text", "Free text"],
  ["choices", "One of some choices"],
  ["schema", "JSON that fits a schema"],
  ["flow", "A flow of several steps"],
];

/** A template would not take these for the name of a column. */
const JINJA_WORDS = /^(true|false|none|not|and|or|in|is|if|else|row|self|loop)$/i;

const FLOW_EXAMPLE = `[steps.kind]
prompt = "Classify: {{ticket}}"
choices = ["bug", "praise"]

[steps.reply]
when = "kind == 'bug'"
prompt = "Answer: {{ticket}}"`;

/**
 * @param {Me} me
 * @param {(name: string) => void} onChange
 */
export function draftFields(me, onChange) {
  /**
   * @param {string} name
   * @param {string} value
   */
  const set = (name, value) => {
    changeDraft({ fields: { ...draft.fields, [name]: value } });
    onChange(name);
  };

  /**
   * @param {string} tag
   * @param {string} name
   * @param {Attributes} [attributes]
   * @param {Element[]} children
   */
  const control = (tag, name, attributes, ...children) => {
    const oninput = withValue((value) => set(name, value));
    return el(tag, { name, value: entered(name), oninput, ...attributes }, children);
  };

  /**
   * @param {string} label
   * @param {string} name
   * @param {string} [placeholder]
   */
  const line = (label, name, placeholder) =>
    field(label, control("input", name, { placeholder }), label.toLowerCase() === name ? "" : name);

  /**
   * @param {string} label
   * @param {string} name
   * @param {number} rows
   * @param {string} [placeholder]
   */
  const lines = (label, name, rows, placeholder) =>
    field(label, control("textarea", name, { rows, placeholder }));

  /**
   * @param {string} label
   * @param {string} name
   * @param {string} usual
   * @param {string[]} all
   */
  const choice = (label, name, usual, all) => {
    const choices = [
      options([["", usual]]),
      options(all.filter((one) => one !== usual).map((one) => [one, one])),
    ];
    return field(label, control("select", name, {}, ...choices.flat()));
  };

  /**
   * @param {string} label
   * @param {string} name
   */
  const check = (label, name) => {
    const checked = entered(name) !== "";
    const onchange = () => set(name, checked ? "" : "on");
    const box = el("input", { type: "checkbox", name, checked, onchange });
    return el("label.check", { key: name }, box, el("span", {}, label, el("code", {}, name)));
  };

  /**
   * Buttons that put a variable into a text area, at its cursor.
   * @param {string} name
   * @param {string[]} columns
   */
  const variables = (name, columns) => {
    /** @param {string} column */
    const insert = (column) => {
      const area = document.querySelector(`textarea[name=${name}]`);
      if (!(area instanceof HTMLTextAreaElement)) return;
      area.setRangeText(variable(column, name), area.selectionStart, area.selectionEnd, "end");
      area.focus();
      set(name, area.value);
    };
    const chips = columns.map((column) => button(column, () => insert(column), { kind: "chip" }));
    return columns.length > 0 && el("div.chips", {}, el("small", {}, "Insert"), chips);
  };

  /** @param {string[]} columns */
  const question = (columns) => {
    const format = entered("format");
    const isFlow = format === "flow";
    return [
      field("Answer with", control("select", "format", {}, ...options(FORMATS))),
      isFlow
        ? lines("Flow, in TOML or JSON", "flow", 12, FLOW_EXAMPLE)
        : lines("Prompt", "prompt", 6, "Such as: Classify this review: {{comment}}"),
      variables(isFlow ? "flow" : "prompt", columns),
      format === "choices" && lines("Choices, one a line", "choices", 3, "positive\nnegative"),
      format === "schema" &&
        lines("JSON Schema", "schema", 8, '{"type": "object", "properties": …}'),
    ];
  };

  const basics = () => [
    el(
      "div.columns",
      {},
      line("Name", "name", draft.file?.name),
      line("Model", "model", me.default_model ?? ""),
      line("Budget in USD", "budget_usd", "None"),
    ),
    check("Half price, by the provider's Batch API. It may take a day", "batch"),
  ];

  const more = () =>
    el(
      "details.more",
      {},
      el("summary", {}, "More settings"),
      lines("System message", "system", 3),
      lines("Reduce: merge the answers into one", "reduce", 2, "Such as: Merge these: {{text}}"),
      el(
        "div.columns",
        {},
        choice("Provider", "provider", me.default_provider, me.providers),
        line("Fallbacks", "fallback", "provider:model, …"),
        line("Longest answer", "max_tokens"),
        line("USD per million tokens", "price", "in, out"),
        line("Parameters", "params", '{"temperature": 0}'),
        choice("Queue", "queue", "default", me.queues),
        line("Only the first rows", "limit"),
        line("Chunk length", "chunk_size", "4000"),
        line("Encoding", "encoding", "utf-8"),
        line("User", "user_id"),
      ),
      check("Reuse earlier answers, such as a trial's", "cache"),
      check("Accept answers that are cut off", "allow_truncated"),
      check("Skip what cannot be read", "skip_unreadable"),
    );

  return {
    question,
    basics,
    more,
    text: () => lines("Document", "document_text", 4, "Paste a text"),
  };
}

/**
 * @param {string} column
 * @param {string} target The field that it goes into.
 */
function variable(column, target) {
  if (/^[a-z_]\w*$/i.test(column) && !JINJA_WORDS.test(column)) return `{{${column}}}`;
  // In a flow, the template itself usually stands between double quotes.
  const isPlain = target === "flow" && !/['\\]/.test(column);
  return `{{row[${isPlain ? `'${column}'` : JSON.stringify(column)}]}}`;
}
