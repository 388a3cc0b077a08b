// One job: its figures, a map of its chunks, and its results as they arrive in order.

import { call } from "./api.js";
import { el } from "./dom.js";
import { badge, bar, button, card, count, field, figure, form, money, span } from "./widgets.js";

/** @import { Cell, Job, Result } from "./api.js" */
/** @import { Act, Page } from "./widgets.js" */

/** The page holds this many results at a time, however many the job has. */
const RESULTS_SHOWN = 50;
const TEXT_SHOWN = 20_000;
const CELL_STATES = /** @type {const} */ (["failed", "open", "canceled", "waiting", "succeeded"]);

/**
 * @param {Act} act
 * @param {string} id
 * @returns {Page}
 */
export function jobPage(act, id) {
  const path = `jobs/${encodeURIComponent(id)}`;
  /** @type {Job | undefined} */
  let job;
  /** @type {{cell_size: number, cells: Cell[]}} */
  let map = { cell_size: 1, cells: [] };
  /** @type {{results: Result[], next: string | null}} */
  let page = { results: [], next: null };
  let pageStarts = [""];
  let readFor = "";

  /**
   * @param {string} action
   * @param {object} [body]
   */
  const steer = (action, body) => act(() => call("POST", `${path}/${action}`, body));

  /** @param {string[]} starts */
  const turnTo = (starts) =>
    act(async () => {
      pageStarts = starts;
    });

  /** @param {Job} job */
  const actions = ({ state, progress, commonest_error }) => {
    const isActive = state === "queued" || state === "running";
    return el(
      "div.actions",
      {},
      isActive && button("Pause", () => steer("pause")),
      state === "paused" && button("Resume", () => steer("resume"), "primary"),
      state !== "canceled" &&
        (progress.failed > 0 || commonest_error) &&
        button("Retry failures", () => steer("retry"), "primary"),
      (isActive || state === "paused") &&
        button(
          "Cancel",
          () => confirm("Cancel this job for good? Its answers so far stay.") && steer("cancel"),
          "danger",
        ),
    );
  };

  /** @param {Job} job */
  const largerBudget = (job) =>
    form(
      (values) => steer("resume", { budget_usd: Number(values.get("usd")) }),
      field(
        "New budget in USD",
        el("input", {
          name: "usd",
          type: "number",
          step: "any",
          min: job.budget_usd,
          required: true,
        }),
      ),
      el("button.primary", {}, "Resume with it"),
    );

  return {
    async refresh() {
      [job, map] = await Promise.all([
        /** @type {Promise<Job>} */ (call("GET", path)),
        /** @type {Promise<typeof map>} */ (call("GET", `${path}/map`)),
      ]);
      const after = pageStarts.at(-1) ?? "";
      const isWhole =
        page.results.length === RESULTS_SHOWN &&
        page.results.every(({ status }) => status === "succeeded");
      const now = JSON.stringify([job.state, job.progress]);
      if (readFor.startsWith(`${after} `) && (isWhole || readFor.endsWith(now))) return;
      page = await call(
        "GET",
        `${path}/results?${new URLSearchParams({ limit: String(RESULTS_SHOWN), after })}`,
      );
      readFor = `${after} ${now}`;
    },
    render() {
      if (!job) return [];
      const { next, results } = page;
      const paging = el(
        "div.actions",
        {},
        pageStarts.length > 1 && button("Earlier", () => turnTo(pageStarts.slice(0, -1))),
        next && results.length > 0 && button("Later", () => turnTo([...pageStarts, next])),
      );
      const trouble = job.waiting_on ?? job.error;
      const summary = job.reduces && job.result?.summary;
      return [
        el("div.title", {}, el("h1.id", {}, id), badge(job.state), actions(job)),
        el(
          "div",
          {},
          trouble &&
            el(
              `p.notice.${job.waiting_on ? "paused" : "failed"}`,
              {},
              el("strong", {}, trouble.code),
              ` ${trouble.message}`,
            ),
          job.state === "paused" &&
            trouble?.code === "budget" &&
            job.budget_usd !== null &&
            largerBudget(job),
        ),
        figures(job),
        card(
          "Chunks",
          legend(map.cell_size),
          el(
            "div.map",
            { role: "img", "aria-label": `${job.progress.pct}% done` },
            map.cells.map(cell),
          ),
        ),
        el("div", {}, summary && card("Summary", null, el("p.output", {}, summary))),
        card(
          "Results",
          paging,
          results.length
            ? el("ol.results", {}, results.map(result))
            : el("p.empty", {}, "None yet."),
        ),
      ];

      /**
       * @param {Cell} counts
       * @param {number} number
       */
      function cell(counts, number) {
        const present = CELL_STATES.filter((state) => counts[state]);
        return el(`i.${present[0]}`, {
          title: `from ${count(number * map.cell_size)}: ${present.map((state) => `${count(counts[state])} ${state}`).join(", ")}`,
        });
      }
    },
  };
}

/** @param {Job} job */
function figures(job) {
  const { progress, usage, commonest_error: error } = job;
  const seconds =
    ((job.ended_at ? Date.parse(job.ended_at) : Date.now()) - Date.parse(job.created_at)) / 1000;
  return el(
    "dl.card.figures",
    {},
    figure("Done", `${count(progress.succeeded)} / ${count(progress.chunks)}`, bar(job)),
    figure("Failed", count(progress.failed), error && `${count(error.count)} × ${error.code}`),
    figure(
      "Tokens",
      count(usage.input_tokens + usage.output_tokens),
      `${count(usage.input_tokens)} in, ${count(usage.output_tokens)} out`,
    ),
    figure(
      "Cost",
      money(usage.cost_usd),
      job.budget_usd === null
        ? usage.cost_usd === null && "no price is set"
        : `of ${money(job.budget_usd)}`,
    ),
    figure("Time", span(seconds), `${job.model} on ${job.queue}`),
  );
}

/** @param {number} cellSize */
function legend(cellSize) {
  const keys = CELL_STATES.toReversed().map((state) => el("span", {}, el(`i.${state}`), state));
  return el("div.legend", {}, cellSize > 1 && el("span", {}, `${count(cellSize)} a cell`), keys);
}

/** @param {string} text */
const shortened = (text) => (text.length > TEXT_SHOWN ? `${text.slice(0, TEXT_SHOWN)}…` : text);

/** @param {Result} result */
function result({ index, input, status, output, error }) {
  const body = el(
    "div",
    {},
    status !== "succeeded" && el("p.bad", {}, error ? `${error.code}: ${error.message}` : status),
    output && el("p.output", {}, shortened(output)),
    el(
      "details",
      {},
      el("summary", {}, "Input"),
      el("pre", {}, shortened(JSON.stringify(input, null, 2))),
    ),
  );
  return el("li", {}, el("span.index", {}, index), body);
}
