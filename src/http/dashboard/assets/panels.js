// The panels beside the list of jobs: the calls that workers make, each model's quota, and the queues.

import { get } from "./api.js";
import { chart } from "./chart.js";
import { el } from "./dom.js";
import { compact, count } from "./format.js";
import { card, table } from "./widgets.js";

/** @import { Activity, CallKind, Child, Feed, Me, ModelActivity, Overview, Quota } from "./types.js" */

/** @type {CallKind[]} */
const CALL_KINDS = ["answered", "failed", "throttled"];
const SPANS_SECONDS = [120, 300, 600];

/** A rate is a mean over this long. Under a low limit calls are rare, so it needs a whole minute. */
const MEAN_SECONDS = 10;
const LOW_RPM = 120;

/**
 * @param {Me} me
 * @returns {{feed: Feed, render(): Child}}
 */
export function panels(me) {
  /** @type {Activity | null} */
  let activity = null;
  /** @type {Overview | null} */
  let overview = null;

  /** @param {AbortSignal} signal */
  const load = async (signal) => {
    activity = await get("activity", { signal });
    if (me.is_admin) overview = await get("overview", { signal });
  };
  const render = () =>
    activity &&
    el(
      "div.panels",
      {},
      callsCard(activity),
      overview && [queuesCard(overview), quotaCards(activity, overview)],
    );
  return { feed: { load, intervalMs: () => 2000 }, render };
}

/**
 * The shortest span that has all the calls.
 * @param {Activity} activity
 */
function spanSeconds({ models, steps, step_seconds }) {
  const firsts = models.flatMap((model) =>
    CALL_KINDS.map((kind) => model[kind].findIndex(Boolean)),
  );
  const seconds = (steps - Math.min(steps, ...firsts.filter((first) => first >= 0))) * step_seconds;
  return SPANS_SECONDS.find((span) => span >= seconds) ?? seconds;
}

/**
 * The sum of some lists of counts, as a moving mean for each second.
 * @param {Activity} activity
 * @param {number[][]} lists
 * @param {number} meanSeconds
 */
function perSecond(activity, lists, meanSeconds) {
  const { steps, step_seconds } = activity;
  /** @param {number[]} numbers */
  const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);
  const counts = Array.from({ length: steps }, (_, at) => sum(lists.map((list) => list[at] ?? 0)));
  const means = counts.map((_, at) => {
    const window = counts.slice(Math.max(0, at + 1 - meanSeconds / step_seconds), at + 1);
    return sum(window) / window.length / step_seconds;
  });
  return means.slice(-spanSeconds(activity) / step_seconds);
}

/** @param {number[]} values */
const latest = (values) => values.at(-1) ?? 0;

/** @param {Activity} activity */
function callsCard(activity) {
  const lines = CALL_KINDS.map((kind) => {
    const lists = activity.models.map((model) => model[kind]);
    return { kind, values: perSecond(activity, lists, MEAN_SECONDS) };
  });
  const total = lines.reduce((sum, { values }) => sum + latest(values), 0);
  const legend = lines.map(({ kind, values }) =>
    el("span", {}, el(`i.${kind}`), `${compact(latest(values))} ${kind}`),
  );
  return card(
    "Calls",
    el("strong", {}, compact(total), el("small", {}, " a second")),
    chart({ label: "Calls a second", seconds: spanSeconds(activity), lines }),
    el("div.legend", {}, legend),
  );
}

/**
 * One for each model that has been called lately, or is down.
 * @param {Activity} activity
 * @param {Overview} overview
 */
const quotaCards = (activity, { quotas }) =>
  quotas.map((quota) => {
    const calls = activity.models.find(
      ({ provider, model }) => provider === quota.provider && model === quota.model,
    );
    return (calls || quota.is_down) && quotaCard(activity, quota, calls);
  });

/**
 * Shows whichever of the model's limits is the more used.
 * @param {Activity} activity
 * @param {Quota} quota
 * @param {ModelActivity | undefined} calls
 */
function quotaCard(activity, { provider, model, rpm, tpm, is_down }, calls) {
  const meanSeconds = rpm !== null && rpm < LOW_RPM ? 60 : MEAN_SECONDS;
  /**
   * @param {string} unit
   * @param {number | null} limit
   * @param {number[][]} lists
   */
  const use = (unit, limit, lists) => {
    const values = perSecond(activity, lists, meanSeconds).map((rate) => rate * 60);
    return { unit, limit, values, share: limit ? latest(values) / limit : -1 };
  };
  const requests = use("requests a minute", rpm, calls ? [calls.answered, calls.failed] : []);
  const tokens = use("tokens a minute", tpm, calls ? [calls.tokens] : []);
  const { unit, limit, values, share } = tokens.share > requests.share ? tokens : requests;

  const headline = limit ? `${Math.round(100 * share)}%` : compact(latest(values));
  const lines = [{ kind: "answered", values }];
  return card(
    `${model} on ${provider}`,
    is_down ? el("span.badge.failed", {}, "provider down") : el("strong", {}, headline),
    chart({ label: unit, seconds: spanSeconds(activity), lines, limit }),
    el(
      "div.legend",
      {},
      limit ? `The limit is ${count(limit)} ${unit}` : `${unit}; no known limit`,
    ),
  );
}

/** @param {Overview} overview */
function queuesCard({ queues, is_backlog_complete }) {
  const rows = queues.map(({ name, backlog, ready, hidden }) => {
    const waiting = `${count(backlog + ready)}${backlog && !is_backlog_complete ? "+" : ""}`;
    const cells =
      name === "dlq"
        ? [el("a", { href: "#/dlq" }, "dead letters"), count(ready + hidden), ""]
        : [name, waiting, count(hidden)];
    return { key: name, cells };
  });
  return el(
    "section.card.dense",
    { "aria-label": "Queues" },
    table(["Queue", "Waiting.number", "At work.number"], rows),
  );
}
