// The dead letters, by cause.

import { call } from "./api.js";
import { el } from "./dom.js";
import { ago, button, card, count, table } from "./widgets.js";

/** @import { Failure } from "./api.js" */
/** @import { Act, Page } from "./widgets.js" */
/**
 * @typedef {object} Report
 * @property {number} count
 * @property {boolean} complete
 * @property {{code: string, tenant: string | null, age: string, count: number, example: string}[]} groups
 * @property {{job_id: string | null, index: number | null, error: Failure, failed_at: string | null}[]} letters
 */

/**
 * @param {Act} act
 * @returns {Page}
 */
export function lettersPage(act) {
  /** @type {Report | null} */
  let report = null;

  /** @param {() => Promise<unknown>} [change] */
  const reload = (change) =>
    act(async () => {
      await change?.();
      report = null;
    });

  /** @param {object} filter */
  const redrive = (filter) => reload(() => call("POST", "dlq/redrive", filter));

  return {
    // Listing receives every letter, so it is done on request only.
    async refresh() {
      report ??= await call("GET", "dlq");
    },
    render() {
      if (!report) return [];
      const actions = el(
        "div.actions",
        {},
        button("Refresh", reload),
        report.count > 0 && button("Redrive all", () => redrive({}), "primary"),
      );
      const title = el(
        "div.title",
        {},
        el("h1", {}, `${count(report.count)}${report.complete ? "" : "+"} dead letters`),
        actions,
      );
      if (!report.count) return [title, el("p.card.empty", {}, "No chunk has failed for good.")];

      const causes = report.groups.map(({ code, tenant, age, example, ...group }) => ({
        cells: [
          count(group.count),
          el("code", {}, code),
          tenant,
          age,
          el("span.wraps", {}, example),
          tenant && button("Redrive this cause", () => redrive({ code, tenant })),
        ],
      }));
      const letters = report.letters.map(({ job_id, index, error, failed_at }) => ({
        cells: [
          job_id && el("a.id", { href: `#/jobs/${job_id}` }, job_id),
          index,
          el("code", {}, error.code),
          failed_at && ago(failed_at),
        ],
      }));
      return [
        title,
        card(
          "By cause",
          null,
          table(["Count#", "Cause", "Tenant", "Age", "Example", "Action"], causes),
        ),
        card("Some of them", null, table(["Job", "Chunk#", "Cause", "Failed#"], letters)),
      ];
    },
  };
}
