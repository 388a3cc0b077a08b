// Requests to the HTTP API. Each has a time limit, and fails with a `Refusal` or a `NoAnswer`.

import { NoAnswer, Refusal } from "./errors.js";
import { parse } from "./json.js";

/**
 * @typedef {object} Options
 * @property {AbortSignal | undefined} [signal]
 * @property {number} [timeoutMs]
 * @property {Record<string, string>} [headers]
 */

const ROOT = new URL("..", import.meta.url);
const KEY = "promptmill-key";

const READ_TIMEOUT_MS = 8000;
const WRITE_TIMEOUT_MS = 30_000;
/** For a request that goes through a whole file. */
export const LONG_TIMEOUT_MS = 600_000;
const UPLOAD_STALL_MS = 60_000;

/** What a proxy answers for a server that is down. */
const GATEWAY_STATUSES = [502, 503, 504];
const UNREACHABLE = "The server cannot be reached.";

/** How far the server's clock is ahead of the browser's. */
let clockOffsetMs = 0;

/** By the server's clock, which is the one that jobs' times come from. */
export const now = () => Date.now() + clockOffsetMs;

export const hasKey = () => sessionStorage.getItem(KEY) !== null;

/** @param {string} key Kept until the tab closes. */
export function useKey(key) {
  if (!/^[\w-]+$/.test(key))
    throw new Refusal("Wrong key: a key has no quotes, spaces or accents. Copy it again.");
  sessionStorage.setItem(KEY, key);
}

export const forgetKey = () => sessionStorage.removeItem(KEY);

/**
 * @param {string} method
 * @param {string} path
 * @param {object | null} body
 * @param {Options} options
 * @returns {Promise<Blob>}
 */
async function send(method, path, body, { signal, timeoutMs, headers: extraHeaders }) {
  const headers = new Headers({ "content-type": "application/json", ...extraHeaders });
  if (hasKey()) headers.set("authorization", `Bearer ${sessionStorage.getItem(KEY)}`);
  const timeout = AbortSignal.timeout(timeoutMs ?? (body ? WRITE_TIMEOUT_MS : READ_TIMEOUT_MS));
  const request = new Request(new URL(path, ROOT), {
    method,
    headers,
    body: body && JSON.stringify(body),
    signal: AbortSignal.any(signal ? [signal, timeout] : [timeout]),
  });
  const lost = () => {
    signal?.throwIfAborted();
    throw new NoAnswer(timeout.aborted ? "The server does not answer." : UNREACHABLE);
  };
  const response = await fetch(request).catch(lost);
  noteClock(response);
  const content = await response.blob().catch(lost);
  if (response.ok) return content;
  throw errorOf(response.status, await content.text());
}

/** @param {Response} response */
function noteClock(response) {
  // The header has whole seconds, so a small difference says nothing.
  const offset = Date.parse(response.headers.get("date") ?? "") + 500 - Date.now();
  if (Math.abs(offset - clockOffsetMs) > 2000) clockOffsetMs = offset;
}

/**
 * @param {number} status
 * @param {string} body
 */
function errorOf(status, body) {
  try {
    return new Refusal(JSON.parse(body).error.message, status);
  } catch {
    if (GATEWAY_STATUSES.includes(status)) return new NoAnswer(UNREACHABLE);
    return new Refusal(`The request was refused with status ${status}.`, status);
  }
}

/**
 * @template T
 * @param {string} path
 * @param {Options} [options]
 * @returns {Promise<T>}
 */
export async function get(path, options = {}) {
  const text = await (await send("GET", path, null, options)).text();
  options.signal?.throwIfAborted();
  return parse(text);
}

/**
 * @template T
 * @param {string} path
 * @param {object} [body]
 * @param {Options} [options]
 * @returns {Promise<T>}
 */
export const post = async (path, body = {}, options = {}) =>
  parse(await (await send("POST", path, body, options)).text());

/**
 * @param {string} path
 * @param {string} fileName
 */
export async function download(path, fileName) {
  const href = URL.createObjectURL(await send("GET", path, null, { timeoutMs: LONG_TIMEOUT_MS }));
  Object.assign(document.createElement("a"), { href, download: fileName }).click();
  setTimeout(() => URL.revokeObjectURL(href), LONG_TIMEOUT_MS);
}

/**
 * Sends a file, and returns the id by which a job can use it.
 * @param {File} file
 * @param {(bytesSent: number) => void} onProgress
 * @param {AbortSignal} signal
 * @returns {Promise<string>}
 */
export async function upload(file, onProgress, signal) {
  /** @type {{file_id: string, upload_url: string}} */
  const begun = await post("uploads", { name: file.name, bytes: file.size }, { signal });
  // `fetch` does not report an upload's progress.
  const request = new XMLHttpRequest();
  let stall = setTimeout(() => request.abort(), UPLOAD_STALL_MS);
  request.upload.onprogress = ({ loaded }) => {
    clearTimeout(stall);
    stall = setTimeout(() => request.abort(), UPLOAD_STALL_MS);
    onProgress(loaded);
  };
  signal.addEventListener("abort", () => request.abort());
  await new Promise((resolve) => {
    request.onloadend = resolve;
    request.open("PUT", new URL(begun.upload_url, ROOT));
    request.setRequestHeader("If-None-Match", "*");
    request.send(file);
  });
  clearTimeout(stall);
  signal.throwIfAborted();
  if (request.status === 0) throw new NoAnswer("The upload broke off. Choose the file again.");
  if (request.status >= 300) throw errorOf(request.status, request.responseText);
  return begun.file_id;
}
