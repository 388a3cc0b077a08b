// Throughput over time, worked out from the jobs' own counts, so that it covers every worker.

/** @import { Job } from "./api.js" */
/** @typedef {{chunks: number, calls: number, tokens: number}} Work */
/** @typedef {{at: number, seconds: number, byModel: Map<string, Work>}} Sample */

const SAMPLES_KEPT = 600;
const SAMPLES_AVERAGED = 5;
const NOTHING = { chunks: 0, calls: 0, tokens: 0 };

/** @type {Sample[]} */
const samples = [];
/** @type {Map<string, Work>} */
let known = new Map();
let lastLook = 0;

/** @param {Job} job */
function workOf({ progress, usage }) {
  const chunks = progress.succeeded + progress.failed;
  return {
    chunks,
    calls: chunks - progress.reused,
    tokens: usage.input_tokens + usage.output_tokens,
  };
}

/** @param {Job[]} jobs Every job that may have moved since the last call. */
export function record(jobs) {
  const now = Date.now();
  /** @type {Map<string, Work>} */
  const byModel = new Map();
  for (const job of jobs) {
    const work = workOf(job);
    // What an older job had done before it came into view is not recent work.
    const before =
      known.get(job.job_id) ?? (Date.parse(job.created_at) >= lastLook - 1000 ? NOTHING : work);
    const sum = byModel.get(job.model) ?? NOTHING;
    /** @param {keyof Work} unit */
    const added = (unit) => sum[unit] + Math.max(0, work[unit] - before[unit]);
    byModel.set(job.model, {
      chunks: added("chunks"),
      calls: added("calls"),
      tokens: added("tokens"),
    });
  }
  if (lastLook) samples.push({ at: now, seconds: (now - lastLook) / 1000, byModel });
  samples.splice(0, samples.length - SAMPLES_KEPT);
  known = new Map(jobs.map((job) => [job.job_id, workOf(job)]));
  lastLook = now;
}

/**
 * @param {keyof Work} unit
 * @param {number} perSeconds
 * @param {string} [model] All of them, if absent.
 */
export function rates(unit, perSeconds, model) {
  const amounts = samples.map(({ byModel }) =>
    [...byModel].reduce((sum, [name, work]) => sum + (model && name !== model ? 0 : work[unit]), 0),
  );
  return samples.map(({ at }, last) => {
    const first = Math.max(0, last + 1 - SAMPLES_AVERAGED);
    const amount = amounts.slice(first, last + 1).reduce((sum, more) => sum + more, 0);
    const seconds = samples.slice(first, last + 1).reduce((sum, sample) => sum + sample.seconds, 0);
    return { at, value: (amount / seconds) * perSeconds };
  });
}
