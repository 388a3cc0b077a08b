// A page of a job's results, chosen by the address: `from` is a row's index, and `status` a filter.
//
// With neither, the list follows the latest results while the job runs.

import { adjust, navigate, parameter, withQuery } from "./address.js";
import { get } from "./api.js";
import { el } from "./dom.js";
import { isActive } from "./format.js";
import { resultItems } from "./result.js";
import { button, card, form } from "./widgets.js";

/** @import { App, Job, Result, ResultPage, Settings } from "./types.js" */

/** The page holds this many results at a time, however many the job has. */
const PAGE_RESULTS = 50;

/** @param {Job} job */
const isFollowing = (job) => isActive(job) && !parameter("from") && !parameter("status");

/** @param {Job} job */
const latestStart = ({ progress }) =>
  Math.max(0, progress.succeeded + progress.failed - PAGE_RESULTS);

const chosenStart = () => Math.max(0, Number.parseInt(parameter("from"), 10) || 0);
const choice = () => `${parameter("from")} ${parameter("status")}`;

/**
 * @param {App} app
 * @param {string} path The job's.
 */
export function resultList(app, path) {
  const items = resultItems(app, path);
  /** @type {{results: Result[], hasMore: boolean, from: number, choice: string, version: string}} */
  let page = { results: [], hasMore: false, from: 0, choice: "", version: "" };

  /**
   * @param {Job} job
   * @param {AbortSignal} signal
   */
  async function load(job, signal) {
    const version = JSON.stringify([job.state, job.progress, job.usage, job.ended_at]);
    if (page.version === version && page.choice === choice()) return;
    const [from, chosen] = [isFollowing(job) ? latestStart(job) : chosenStart(), choice()];
    page = { ...(await read(job, from, signal)), from, choice: chosen, version };
  }

  /**
   * Pages go by index. A cursor would also bring back earlier rows that have been retried since.
   * @param {Job} job
   * @param {number} from
   * @param {AbortSignal} signal
   */
  async function read(job, from, signal) {
    const query = { from, status: parameter("status"), skip_unfinished: "true" };
    /** @type {Result[]} */
    const results = [];
    /** @type {string | null} */
    let after = null;
    // One more result than is shown tells whether there is a next page.
    do {
      const limit = PAGE_RESULTS + 1 - results.length;
      /** @type {ResultPage} */
      const part = await get(withQuery(`${path}/results`, { ...query, limit, after }), { signal });
      results.push(...part.results.filter(({ index }) => index > (results.at(-1)?.index ?? -1)));
      // A job that may yet give more results always has a `next`, even when it has none now.
      const isCaughtUp = !part.results.length && (isActive(job) || part.next === after);
      after = /** @type {string | null} */ (isCaughtUp ? null : part.next);
    } while (after && results.length <= PAGE_RESULTS);
    return { results: results.slice(0, PAGE_RESULTS), hasMore: results.length > PAGE_RESULTS };
  }

  /** @param {Job} job */
  function paging(job) {
    const { from, results, hasMore } = page;
    const [isLoading, status] = [page.choice !== choice(), parameter("status")];
    const earlier = () => navigate({ from: Math.max(0, from - PAGE_RESULTS) });
    const later = () => navigate({ from: (results.at(-1)?.index ?? from) + 1 });
    const latest = () => navigate({ from: isActive(job) ? null : latestStart(job), status: null });
    return el(
      "div.actions",
      {},
      button("First", () => navigate({ from: 0 }), { disabled: from === 0 }),
      button("Earlier", earlier, { disabled: isLoading || from === 0 || status !== "" }),
      button("Later", later, { disabled: isLoading || !hasMore }),
      button("Latest", latest, { disabled: isFollowing(job) }),
    );
  }

  /**
   * @param {Job} job
   * @param {Settings} settings
   */
  function render(job, settings) {
    // Whoever starts reading the rows wants them to stay.
    const stay = () => isFollowing(job) && adjust({ from: page.from });
    const list = page.results.length
      ? el("ol.results", { onpointerdown: stay, onkeyup: stay }, items(page.results, settings))
      : el("p.empty", {}, emptyText(job, page.choice !== choice()));
    const note = isFollowing(job) && el("small", {}, "Following the latest rows");
    const controls = el("div.inline", {}, filters(job), note);
    return el(
      "div",
      { id: "results", key: "results" },
      card("Results", paging(job), controls, list),
    );
  }

  return { load, render };
}

/** @param {Job} job */
function filters({ progress }) {
  const isFiltered = parameter("status") === "failed";
  const onchange = () => navigate({ status: isFiltered ? null : "failed", from: null });
  const row = el("input", {
    name: "row",
    type: "number",
    required: true,
    min: 0,
    max: Math.max(0, progress.chunks - 1),
    placeholder: "Row",
    "aria-label": "Row",
  });
  /** @param {FormData} values */
  const jump = (values) => navigate({ from: Number(values.get("row")), status: null });
  return [
    form(jump, el("div.inline", {}, row, el("button", {}, "Go to row"))),
    el(
      "label.check",
      {},
      el("input", { type: "checkbox", checked: isFiltered, onchange }),
      "Failures only",
    ),
  ];
}

/**
 * @param {Job} job
 * @param {boolean} isLoading
 */
function emptyText(job, isLoading) {
  if (isLoading) return "Loading…";
  const what = parameter("status") ? "failures" : "results";
  return `No ${what}${chosenStart() ? " from this row on" : ""}${job.ended_at ? "" : " yet"}.`;
}
