// Turns the draft into the body of `POST /jobs`, and submits it at most once.

import { post } from "./api.js";
import { changeDraft, draft, entered } from "./draft.js";
import { NoAnswer, Refusal } from "./errors.js";
import { parse } from "./json.js";

const TEXTS = ["system", "reduce"];
const NAMES = ["name", "model", "provider", "queue", "user_id", "encoding"];
const NUMBERS = ["budget_usd", "max_tokens", "chunk_size", "limit"];
const FLAGS = ["allow_truncated", "skip_unreadable", "cache", "batch"];

/** @param {string} name */
const isEntered = (name) => entered(name).trim() !== "";

/**
 * The entered fields among `names`, each converted from its text.
 * @param {string[]} names
 * @param {(text: string, name: string) => unknown} convert
 */
const read = (names, convert) =>
  Object.fromEntries(names.filter(isEntered).map((name) => [name, convert(entered(name), name)]));

/** @returns {Record<string, unknown>} */
export function requestBody() {
  return {
    ...input(),
    ...question(),
    ...read(TEXTS, (text) => text),
    ...read(NAMES, (text) => text.trim()),
    ...read(NUMBERS, number),
    ...read(FLAGS, () => true),
    ...read(["params"], json),
    ...read(["price"], price),
    ...read(["fallback"], (text) => list(text).map(fallback)),
  };
}

function input() {
  if (draft.file) return { file_id: draft.file.id };
  if (isEntered("document_text")) return { document_text: entered("document_text") };
  throw new Refusal("Choose a file, or paste a text.");
}

function question() {
  const format = entered("format");
  if (format !== "text" && !isEntered(format)) throw new Refusal(`Enter the ${format}.`);
  const text = entered(format);
  if (format === "flow")
    return text.trimStart().startsWith("{") ? { steps: json(text, "flow") } : { flow_toml: text };
  return {
    ...read(["prompt"], (text) => text),
    ...(format === "choices" && { choices: list(text) }),
    ...(format === "schema" && { schema: json(text, "schema") }),
  };
}

/**
 * One item a line or, on a single line, separated by commas.
 * @param {string} text
 */
function list(text) {
  const items = text.trim().split(text.trim().includes("\n") ? "\n" : ",");
  return items.map((item) => item.trim()).filter(Boolean);
}

/**
 * @param {string} text
 * @param {string} name
 */
function number(text, name) {
  // JSON would send anything else as null, which means no limit.
  if (Number.isFinite(Number(text))) return Number(text);
  throw new Refusal(`\`${name}\` is “${text}”; give a number such as 2 or 0.5.`);
}

/**
 * @param {string} text
 * @param {string} name
 */
function json(text, name) {
  try {
    return parse(text);
  } catch (error) {
    throw new Refusal(`\`${name}\` is not JSON: ${error instanceof Error ? error.message : error}`);
  }
}

/** @param {string} text */
function price(text) {
  const [input, output, ...rest] = list(text).map((rate) => number(rate, "price"));
  if (output === undefined || rest.length)
    throw new Refusal("Give `price` as two numbers, such as 0.15, 0.60.");
  return { input, output };
}

/** @param {string} text `PROVIDER` or `PROVIDER:MODEL`. A model's name may have colons of its own. */
function fallback(text) {
  const [provider, ...model] = text.split(":");
  return { provider, model: model.join(":") || null };
}

/**
 * Returns the job's id. Until a submit has an answer, its repeats carry the same idempotency key.
 * @param {"job" | "trial"} purpose
 * @param {object} body
 */
export async function createJob(purpose, body) {
  /** @param {string} key */
  const keep = (key) =>
    changeDraft({ idempotencyKeys: { ...draft.idempotencyKeys, [purpose]: key } });
  const key =
    draft.idempotencyKeys[purpose] || crypto.getRandomValues(new Uint32Array(4)).join("-");
  keep(key);
  try {
    /** @type {{job_id: string}} */
    const { job_id } = await post("jobs", body, { headers: { "idempotency-key": key } });
    keep("");
    return job_id;
  } catch (error) {
    if (error instanceof NoAnswer)
      throw new NoAnswer(`${error.message} Trying again is safe: it cannot make a second job.`);
    if (!(error instanceof Refusal && error.status === 409)) throw error;
    keep("");
    throw new Refusal(
      "Your earlier attempt did make a job, which is in the list of jobs. The form has changed since, so trying again will make a second one.",
    );
  }
}
