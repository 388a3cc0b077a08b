// What has been entered in the form for a new job. It lasts until the tab closes, so that no
// mistake, reload or visit to another page loses it. It is too long and private for the address.

import { fallbackName, jobName } from "./format.js";
import { asText } from "./json.js";

/** @import { Job, Settings } from "./types.js" */
/**
 * @typedef {object} Draft
 * @property {Record<string, string>} fields By the name of the option. A checkbox is "on" or empty.
 * @property {{id: string, name: string, bytes: number} | null} file An upload that is complete.
 * @property {Record<string, string>} idempotencyKeys Of the submits that have had no answer yet.
 */

const STORAGE_KEY = "promptmill-draft";

/** @returns {Draft} */
const blank = () => ({ fields: { format: "text", cache: "on" }, file: null, idempotencyKeys: {} });

/** @type {Readonly<Draft>} */
export let draft = { ...blank(), ...JSON.parse(sessionStorage.getItem(STORAGE_KEY) ?? "{}") };

/** @param {Partial<Draft>} changes */
export function changeDraft(changes) {
  draft = { ...draft, ...changes };
  try {
    sessionStorage.setItem(STORAGE_KEY, JSON.stringify(draft));
  } catch {
    // A text of several megabytes does not fit. The draft then lasts only until a reload.
    sessionStorage.removeItem(STORAGE_KEY);
  }
}

export const clearDraft = () => changeDraft(blank());

/** @param {string} name */
export const entered = (name) => draft.fields[name] ?? "";

/**
 * Fills the form with a job's settings. The form keeps its input.
 * @param {Job} job
 * @param {Settings} settings
 */
export function draftFrom(job, settings) {
  const { steps, schema, choices, params } = settings;
  const values = {
    name: `Copy of ${jobName(job)}`,
    document_text: entered("document_text"),
    format: (steps && "flow") || (schema && "schema") || (choices && "choices") || "text",
    prompt: settings.prompt,
    system: settings.system,
    reduce: settings.reduce,
    flow: steps,
    schema,
    choices: choices?.join("\n"),
    model: settings.model,
    provider: settings.provider,
    fallback: settings.fallback.map(fallbackName).join(", "),
    params: Object.keys(params).length ? asText(params, 0) : null,
    max_tokens: settings.max_tokens,
    chunk_size: settings.chunk_size,
    budget_usd: job.budget_usd,
    user_id: job.user_id,
    queue: job.queue,
    allow_truncated: settings.allow_truncated ? "on" : null,
    batch: job.batch ? "on" : null,
    cache: "on",
  };
  const texts = Object.entries(values).map(([name, value]) => [name, asText(value ?? "")]);
  changeDraft({ fields: Object.fromEntries(texts) });
}
