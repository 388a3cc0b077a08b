// The first page: throughput, quotas, queues and the list of jobs.

import { rates, record } from "./activity.js";
import { call, Refusal } from "./api.js";
import { chart } from "./chart.js";
import { el } from "./dom.js";
import { ago, badge, bar, button, card, compact, count, money, table } from "./widgets.js";

/** @import { Job, JobList, Overview, Quota } from "./api.js" */
/** @import { Act, Page } from "./widgets.js" */

const STATES = ["queued", "running", "paused", "succeeded", "failed", "canceled"];

/** Every page calls it, so that the charts have no gaps. */
export async function trackActivity() {
  /** @type {JobList[]} */
  const lists = await Promise.all([
    call("GET", "jobs?limit=100"),
    call("GET", "jobs?state=running&limit=200"),
  ]);
  record([...new Map(lists.flatMap(({ jobs }) => jobs).map((job) => [job.job_id, job])).values()]);
}

/**
 * @param {Act} act
 * @returns {Page}
 */
export function jobsPage(act) {
  /** @type {JobList} */
  let list = { jobs: [], next: null };
  /** @type {Overview | null} */
  let overview = null;
  let isAdmin = true;
  const filter = new URLSearchParams({ limit: "25" });

  /** @param {Record<string, string | null>} changes */
  const refilter = (changes) =>
    act(async () => {
      for (const [name, value] of Object.entries(changes))
        value ? filter.set(name, value) : filter.delete(name);
    });

  /** @param {Event} event */
  const onchange = ({ target }) =>
    target instanceof HTMLSelectElement && refilter({ state: target.value, after: null });

  return {
    async refresh() {
      list = await call("GET", `jobs?${filter}`);
      try {
        if (isAdmin) overview = await call("GET", "overview");
      } catch (error) {
        if (!(error instanceof Refusal && error.status === 403)) throw error;
        isAdmin = false;
      }
    },
    render() {
      const states = el(
        "select",
        { "aria-label": "State", onchange },
        el("option", { value: "" }, "all states"),
        STATES.map((state) => el("option", {}, state)),
      );
      const paging = el(
        "div.actions",
        {},
        filter.has("after") && button("Newest", () => refilter({ after: null })),
        list.next && button("Older", () => refilter({ after: list.next })),
        states,
      );
      const headings = [
        "Job",
        "State",
        "Progress",
        "Done#",
        "Failed#",
        "Cost#",
        "Model",
        "Tenant",
        "Created#",
      ];
      const none = el(
        "p.empty",
        {},
        "No jobs here yet. ",
        el("a", { href: "#/new" }, "Submit a document"),
        ".",
      );
      return [
        el("h1.unseen", {}, "Jobs"),
        el(
          "div.panels",
          {},
          throughput(),
          overview?.quotas.slice(0, 4).map(quotaUse) ?? [],
          overview && queues(overview),
        ),
        card("Jobs", paging, list.jobs.length ? table(headings, list.jobs.map(row)) : none),
      ];
    },
  };
}

function throughput() {
  const points = rates("chunks", 1);
  return card(
    "Throughput",
    el("strong", {}, compact(points.at(-1)?.value ?? 0), el("small", {}, " chunks/s")),
    chart("Chunks a second", points, null),
  );
}

/** @param {Quota} quota Shows whichever of its limits is the more used. */
function quotaUse({ model, rpm, tpm, is_down }) {
  const [requests, tokens] = [rates("calls", 60, model), rates("tokens", 60, model)];
  const [requestsNow, tokensNow] = [requests.at(-1)?.value ?? 0, tokens.at(-1)?.value ?? 0];
  const byTokens = rpm === null || (tpm !== null && tokensNow / tpm > requestsNow / rpm);
  const [points, now, limit, unit] = byTokens
    ? [tokens, tokensNow, tpm, "tokens/min"]
    : [requests, requestsNow, rpm, "requests/min"];
  const use =
    limit === null
      ? [compact(now), el("small", {}, ` ${unit}`)]
      : [`${Math.round((100 * now) / limit)}%`, el("small", {}, ` of ${compact(limit)} ${unit}`)];
  return card(
    model,
    is_down ? el("span.badge.failed", {}, "provider down") : el("strong", {}, use),
    chart(unit, points, limit),
  );
}

/** @param {Overview} overview */
function queues(overview) {
  const rows = overview.queues.map(({ name, ready, hidden }) => ({
    cells: [
      name === "dlq" ? el("a", { href: "#/dlq" }, "dead letters") : name,
      count(ready),
      count(hidden),
    ],
  }));
  return el(
    "section.card.dense",
    { "aria-label": "Queues" },
    table(["Queue", "Ready#", "In hand#"], rows),
  );
}

/** @param {Job} job */
function row(job) {
  const { job_id, progress, waiting_on } = job;
  const cells = [
    el("a.id", { href: `#/jobs/${job_id}` }, `…${job_id.slice(-8)}`),
    [
      badge(job.state),
      waiting_on &&
        waiting_on.code !== "paused" &&
        el("small.reason", { title: waiting_on.message }, waiting_on.code),
    ],
    bar(job),
    `${count(progress.succeeded)} / ${count(progress.chunks)}`,
    progress.failed ? el("span.bad", {}, count(progress.failed)) : "–",
    money(job.usage.cost_usd),
    job.model,
    job.tenant,
    ago(job.created_at),
  ];
  return { id: job_id, cells };
}
