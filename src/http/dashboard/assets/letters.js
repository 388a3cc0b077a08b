// The dead letters, by cause.

import { withQuery } from "./address.js";
import { get, post } from "./api.js";
import { el } from "./dom.js";
import { count, counted, shortId } from "./format.js";
import { ago, button, card, notice, table } from "./widgets.js";

/** @import { App, LetterGroup, LetterReport, Page } from "./types.js" */

/** The server takes up to 20 seconds over a great many letters. */
const LIST_TIMEOUT_MS = 30_000;

/**
 * @param {App} app
 * @returns {Page}
 */
export function lettersPage(app) {
  /** @type {LetterReport | null} */
  let report = null;
  /** @type {LetterReport | null} */
  let redriven = null;

  /** @param {AbortSignal} signal */
  const load = async (signal) => {
    report = await get("dlq", { signal, timeoutMs: LIST_TIMEOUT_MS });
  };

  /**
   * Each filter ends at the last letter that is shown. So it runs no letter that the user has not
   * seen, and repeating it does not run a row that has failed again.
   * @param {string} label
   * @param {number} rows
   * @param {Partial<LetterGroup>} filter
   */
  function redriveButton(label, rows, filter) {
    const redrive = async () => {
      redriven = await post("dlq/redrive", filter);
    };
    const question = `Run ${counted(rows, "failed row")} again? Their calls are billed as usual.`;
    return button(label, () => confirm(question) && app.act(redrive), { disabled: app.isBusy() });
  }

  /** @param {LetterGroup} group */
  const causeRow = ({ code, tenant, age, example, since, until, count: rows }) => ({
    key: JSON.stringify([code, tenant, age]),
    cells: [
      count(rows),
      [el("code", {}, code), el("small.wraps", {}, example)],
      tenant,
      age,
      tenant && redriveButton("Redrive this cause", rows, { code, tenant, since, until }),
    ],
  });

  function render() {
    if (!report) return null;
    const { groups, letters, complete } = report;
    const ends = groups.flatMap(({ until }) => (until ? [Date.parse(until)] : []));
    const until = new Date(Math.max(0, ...ends)).toISOString();
    const actions = el(
      "div.actions",
      {},
      report.count > 0 && redriveButton("Redrive all", report.count, { until }),
      // Every action ends in a refresh.
      button("Refresh", () => app.act(async () => {}), { disabled: app.isBusy() }),
    );
    const title = `${complete ? "" : "At least "}${counted(report.count, "dead letter")}`;
    const causeColumns = ["Count.number", "Cause", "Tenant.wide", "Age.wide", "Action.number"];
    return [
      el("div.title", {}, el("h1", {}, title), actions),
      redriven && outcome(redriven),
      report.count === 0 && el("p.card.empty", {}, "No row has failed for good."),
      report.count > 0 && [
        card("By cause", null, table(causeColumns, groups.map(causeRow))),
        card("Some of them", null, lettersTable(letters)),
      ],
    ];
  }

  return { title: () => "Dead letters", feeds: [{ load, intervalMs: () => 3000 }], render };
}

/** @param {LetterReport} redriven */
const outcome = ({ count, complete }) =>
  notice(
    "running",
    `Redrove ${counted(count, "row")}. Any that fail again will come back here.`,
    !complete && " Time ran out before the rest: redrive again.",
  );

/** @param {LetterReport["letters"]} letters */
function lettersTable(letters) {
  const rows = letters.map(({ job_id, index, error, failed_at }) => {
    const href = withQuery(`#/jobs/${job_id}`, { from: index });
    const cells = [
      job_id && el("a.id", { href }, shortId(job_id)),
      index,
      el("code", {}, error.code),
      failed_at && ago(failed_at),
    ];
    return { key: `${job_id}/${index}`, cells };
  });
  return table(["Job", "Row.number", "Cause", "Failed.number.wide"], rows);
}
