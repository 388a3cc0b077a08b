// One job: what it asks, how far it has come, and its results.

import { get, now } from "./api.js";
import { el } from "./dom.js";
import {
  cause,
  count,
  counted,
  duration,
  hasFailedByRows,
  isActive,
  jobName,
  money,
  waitName,
} from "./format.js";
import { resultList } from "./results.js";
import { rowMap } from "./row-map.js";
import { settingsCard } from "./settings.js";
import { actions, remedy } from "./steering.js";
import { ago, badge, bar, card, clipped, figure, notice, table } from "./widgets.js";

/** @import { App, Job, Page, RowMap, Settings } from "./types.js" */

/**
 * @param {App} app
 * @param {string} id
 * @returns {Page}
 */
export function jobPage(app, id) {
  const path = `jobs/${encodeURIComponent(id)}`;
  const results = resultList(app, path);
  /** @type {{job: Job, map: RowMap, settings: Settings} | null} */
  let shown = null;

  /** @param {AbortSignal} signal */
  async function load(signal) {
    /** @type {[Job, RowMap]} */
    const [job, map] = await Promise.all([get(path, { signal }), get(`${path}/map`, { signal })]);
    const settings =
      shown && settingsVersion(shown.job) === settingsVersion(job)
        ? shown.settings
        : /** @type {Settings} */ (await get(`${path}/settings`, { signal }));
    shown = { job, map, settings };
    await results.load(job, signal);
  }

  function render() {
    if (!shown) return null;
    const { job, map, settings } = shown;
    const summary = job.reduces && job.result?.summary;
    return [
      el("div.title", {}, el("h1", {}, jobName(job)), badge(job.state), actions(app, job)),
      el("p.subtitle", {}, subtitle(job)),
      trouble(job),
      remedy(app, job, settings),
      job.warnings?.map((warning) => notice("paused", el("strong", {}, "Warning"), ` ${warning}`)),
      figures(job),
      summary && card("Summary", null, el("p.output", {}, summary)),
      stepsCard(job),
      batchesCard(job),
      settingsCard(job, settings),
      map.cells.length > 0 && rowMap(map),
      results.render(job, settings),
    ];
  }

  return {
    title: () => (shown ? jobName(shown.job) : "Job"),
    feeds: [{ load, intervalMs: () => (shown?.job.ended_at ? 3000 : 1000) }],
    render,
  };
}

/**
 * Settings may be large, so they are loaded again only when one of these has changed.
 * @param {Job} job
 */
const settingsVersion = ({ state, model, max_tokens, progress }) =>
  JSON.stringify([state, model, max_tokens, progress.chunks]);

/** @param {Job} job */
const subtitle = ({ job_id, tenant, user_id, created_at }) => [
  el("span.id", {}, job_id),
  ` · tenant ${tenant}${user_id ? ` · user ${user_id}` : ""} · `,
  ago(created_at),
];

/** @param {Job} job */
function trouble(job) {
  const { waiting_on, error } = job;
  if (waiting_on) {
    const tone = waiting_on.code === "provider_batch" ? "running" : "paused";
    return notice(tone, el("strong", {}, waitName(waiting_on)), ` – ${waiting_on.message}`);
  }
  // The form for a retry shows the rows' errors.
  if (!error || hasFailedByRows(job)) return null;
  return notice("failed", cause(error));
}

/** @param {Job} job */
function figures(job) {
  const { progress, usage, commonest_error: error } = job;
  const end = job.ended_at ? Date.parse(job.ended_at) : now();
  const hasFailedReduce = job.reduces && error && progress.failed === 0;
  const costNotes = [
    usage.cost_usd === null && "no price is known",
    job.budget_usd !== null && `of a budget of ${money(job.budget_usd)}`,
    job.saved_usd && `${money(job.saved_usd)} saved by batches`,
    progress.reused > 0 && `${counted(progress.reused, "answer")} reused`,
  ];
  return el(
    "dl.card.figures",
    {},
    figure("Done", `${count(progress.succeeded)} / ${count(progress.chunks)}`, bar(job)),
    figure(
      "Failed",
      hasFailedReduce ? "The summary" : count(progress.failed),
      error && `${count(error.count)} × ${error.code}`,
    ),
    figure(
      "Tokens",
      count(usage.input_tokens + usage.output_tokens),
      `${count(usage.input_tokens)} in, ${count(usage.output_tokens)} out`,
    ),
    figure("Cost", money(usage.cost_usd), costNotes.filter(Boolean).join("; ")),
    figure("Time", duration((end - Date.parse(job.created_at)) / 1000), isActive(job) && "so far"),
  );
}

/** @param {Job} job */
function stepsCard({ state, steps, progress }) {
  if (!steps?.length) return null;
  const rows = steps.map(({ name, succeeded, skipped, failed, usage }) => ({
    key: name,
    cells: [
      name,
      el(`progress.${state}`, {
        max: Math.max(progress.chunks, 1),
        value: succeeded + skipped + failed,
        "aria-label": `Progress of ${name}`,
      }),
      count(succeeded),
      count(skipped),
      failed ? el("span.bad", {}, count(failed)) : "–",
      count(usage.input_tokens + usage.output_tokens),
      money(usage.cost_usd),
    ],
  }));
  const numbers = ["Done", "Skipped", "Failed", "Tokens", "Cost"].map((name) => `${name}.number`);
  const note = el("small", {}, "A row counts once all its steps have ended");
  return card("Steps", note, table(["Step", "Progress.wide", ...numbers], rows));
}

/** @param {Job} job */
function batchesCard({ batches }) {
  if (!batches?.length) return null;
  const rows = batches.map(({ provider, model, id, state, requests, created_at }, at) => ({
    key: at,
    cells: [
      id ? el("code", {}, clipped(id)) : "not created yet",
      clipped(`${model} on ${provider}`),
      state.replaceAll("_", " "),
      count(requests),
      ago(created_at),
    ],
  }));
  const columns = ["Batch", "Model.wide", "State", "Requests.number", "Created.number.wide"];
  return card("Batches at the provider", null, table(columns, rows));
}
