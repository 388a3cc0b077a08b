// Numbers, times and codes as text for people.

/** @import { Failure, Fallback, Job } from "./types.js" */

/** @type {Record<string, string>} */
const WAITS = {
  budget: "At its budget",
  concurrency: "At its limit on calls at once",
  disk_full: "The disk is full",
  insufficient_quota: "Out of credit",
  interrupted: "Its command was interrupted",
  invalid_api_key: "The provider refuses the key",
  jobs_per_user: "Behind the user's earlier jobs",
  max_concurrency: "At the provider's limit on calls at once",
  model_not_found: "Unknown model",
  paused: "Paused on request",
  planner: "Waiting for its file to be read",
  provider_batch: "Waiting for the provider's batch",
  provider_busy: "The provider is busy",
  provider_outage: "The provider is down",
  provider_unreachable: "The provider cannot be reached",
  rate_limited: "Slowed by the provider",
  rpm: "At the limit on requests a minute",
  run_at: "Scheduled",
  storage_locked: "The data is locked",
  tpm: "At the limit on tokens a minute",
  worker: "No worker is running",
};

/** @param {Failure} reason */
export const waitName = ({ code }) => WAITS[code] ?? code.replaceAll("_", " ");

/** @param {Failure} failure */
export const cause = ({ code, message, step }) => `${code}${step ? ` in ${step}` : ""}: ${message}`;

/** @param {number} number */
export const count = (number) => number.toLocaleString("en");

/**
 * @param {number} number
 * @param {string} noun In the singular.
 */
export const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

/** @param {number} number */
export const compact = (number) =>
  number.toLocaleString("en", { notation: "compact", maximumFractionDigits: 1 });

/**
 * An amount below a dollar keeps three digits, however small it is.
 * @param {number | null} usd
 */
export function money(usd) {
  if (usd === null) return "–";
  const digits =
    usd > 0 && usd < 1 ? { minimumSignificantDigits: 2, maximumSignificantDigits: 3 } : {};
  return usd.toLocaleString("en", { style: "currency", currency: "USD", ...digits });
}

/** @param {number} seconds */
export function duration(seconds) {
  if (seconds < 90) return `${Math.max(0, Math.round(seconds))} s`;
  if (seconds < 5400) return `${Math.round(seconds / 60)} min`;
  if (seconds < 172_800) return `${Math.round(seconds / 3600)} h`;
  return `${Math.round(seconds / 86_400)} d`;
}

/** @param {Fallback} fallback */
export const fallbackName = ({ provider, model }) => (model ? `${provider}:${model}` : provider);

/**
 * Its end, which is the random part.
 * @param {string} id A job's.
 */
export const shortId = (id) => `…${id.slice(-8)}`;

/** @param {Job} job */
export const jobName = (job) => job.name || job.job_id;

/**
 * Whether the job's own error only sums up those of its rows.
 * @param {Job} job
 */
export const hasFailedByRows = ({ state, error, commonest_error }) =>
  state === "failed" && commonest_error !== null && error?.code !== "deadline_exceeded";

/** @param {Job} job */
export const isActive = ({ state }) => state === "queued" || state === "running";
