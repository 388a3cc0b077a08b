// The first page: the list of jobs, with its filters.

import { address, adjust, navigate, parameter, withQuery } from "./address.js";
import { get } from "./api.js";
import { el } from "./dom.js";
import { cause, count, hasFailedByRows, jobName, money, shortId, waitName } from "./format.js";
import { panels } from "./panels.js";
import { ago, badge, bar, button, card, clipped, options, table, withValue } from "./widgets.js";

/** @import { App, Job, JobList, Page } from "./types.js" */

const PAGE_JOBS = 25;
/** The server looks through 5,000 jobs for each request. After this many, the user has to ask for more. */
const REQUESTS_MAX = 10;
const STATES = ["queued", "running", "paused", "succeeded", "failed", "canceled"];
const FILTERS = ["search", "user_id", "tenant", "state"];
const COLUMNS = [
  "Job",
  "State",
  "Done.number",
  "Failed.number.wide",
  "Cost.number.wide",
  "Model.wide",
  "Owner.wide",
  "Created.number.wide",
];

/**
 * @param {App} app
 * @returns {Page}
 */
export function jobsPage(app) {
  const { me } = app;
  const overview = panels(me);
  /** @type {JobList & {query: string | null}} */
  let list = { jobs: [], next: null, query: null };

  /** @param {AbortSignal} signal */
  const load = async (signal) => {
    const query = String(address().query);
    let found = list;
    for await (const part of findJobs(signal)) {
      found = { ...part, query };
      // A new search shows its jobs as it finds them. A refresh replaces the list only once it is whole.
      if (list.query !== query) {
        list = { ...part, query: null };
        app.render();
      }
    }
    list = found;
  };

  function render() {
    const isLoading = list.query !== String(address().query);
    const paging = el(
      "div.actions",
      {},
      button("Newest", () => navigate({ after: null }), { disabled: !parameter("after") }),
      button("Older", () => navigate({ after: list.next }), { disabled: isLoading || !list.next }),
    );
    const content = list.jobs.length
      ? table(COLUMNS, list.jobs.map(row))
      : nothing(isLoading, list.next);
    return [
      el("h1.unseen", {}, "Jobs"),
      overview.render(),
      card("Jobs", paging, filters(me.is_admin), el("div", { "aria-busy": isLoading }, content)),
    ];
  }

  return { title: () => "Jobs", feeds: [{ load, intervalMs: () => 1000 }, overview.feed], render };
}

/**
 * Yields the page so far after each request, since a filter may need several.
 * @param {AbortSignal} signal
 * @returns {AsyncGenerator<JobList>}
 */
async function* findJobs(signal) {
  const filter = Object.fromEntries(FILTERS.map((name) => [name, parameter(name).trim()]));
  /** @type {JobList} */
  let found = { jobs: [], next: parameter("after") };
  for (let requests = 0; requests < REQUESTS_MAX; requests++) {
    const query = { ...filter, after: found.next, limit: PAGE_JOBS - found.jobs.length };
    /** @type {JobList} */
    const { jobs, next } = await get(withQuery("jobs", query), { signal });
    found = { jobs: [...found.jobs, ...jobs], next };
    yield found;
    if (next === null || found.jobs.length === PAGE_JOBS) return;
  }
}

/** @param {boolean} isAdmin */
function filters(isAdmin) {
  /**
   * @param {string} name
   * @param {string} label
   */
  const text = (name, label) =>
    el("input", {
      key: name,
      type: "search",
      placeholder: label,
      "aria-label": label,
      value: parameter(name),
      oninput: withValue((value) => adjust({ [name]: value, after: null })),
    });
  const state = el(
    "select",
    {
      "aria-label": "State",
      value: parameter("state"),
      onchange: withValue((state) => navigate({ state, after: null })),
    },
    options([["", "all states"]]),
    options(STATES.map((state) => [state, state])),
  );
  return el(
    "search.filters",
    {},
    text("search", "Name or id"),
    text("user_id", "User"),
    isAdmin && text("tenant", "Tenant"),
    state,
  );
}

/**
 * @param {boolean} isLoading
 * @param {string | null} next
 */
function nothing(isLoading, next) {
  if (isLoading) return el("p.empty", {}, "Searching…");
  if (next) return el("p.empty", {}, "No match so far. Press Older to look further back.");
  if (address().query.size) return el("p.empty", {}, "No job matches.");
  return el("p.empty", {}, "No jobs yet. ", el("a", { href: "#/new" }, "Submit one"), ".");
}

/** @param {Job} job */
function row(job) {
  const { job_id, progress } = job;
  const cells = [
    [
      el("a", { href: `#/jobs/${job_id}` }, clipped(jobName(job))),
      el("small.id", {}, shortId(job_id)),
    ],
    [badge(job.state), reason(job)],
    [`${count(progress.succeeded)} / ${count(progress.chunks)}`, bar(job)],
    progress.failed ? el("span.bad", {}, count(progress.failed)) : "–",
    money(job.usage.cost_usd),
    clipped(job.model),
    [clipped(job.tenant), job.user_id && el("small", {}, clipped(job.user_id))],
    ago(job.created_at),
  ];
  return { key: job_id, cells };
}

/**
 * Why the job waits, or has failed.
 * @param {Job} job
 */
function reason(job) {
  const { state, waiting_on, error, commonest_error } = job;
  if (waiting_on) return el("small.reason", { title: waiting_on.message }, waitName(waiting_on));
  const failure = hasFailedByRows(job) ? commonest_error : error;
  return (
    state === "failed" && failure && el("small.reason", { title: cause(failure) }, cause(failure))
  );
}
