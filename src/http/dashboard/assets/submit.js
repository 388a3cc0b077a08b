// The form for a new job, with its estimate and its trial.

import { get, LONG_TIMEOUT_MS, post } from "./api.js";
import { el } from "./dom.js";
import { clearDraft, draft, entered } from "./draft.js";
import { explain, NoAnswer } from "./errors.js";
import { draftFields } from "./fields.js";
import { fileField } from "./file.js";
import { forecastCard } from "./forecast.js";
import { cause, money } from "./format.js";
import { parse } from "./json.js";
import { createJob, requestBody } from "./request.js";
import { resultItems } from "./result.js";
import { badge, button, card, notice } from "./widgets.js";

/** @import { Options } from "./api.js" */
/** @import { App, Forecast, Job, Page, Result, ResultPage } from "./types.js" */
/** @typedef {Record<string, unknown>} Body */

const TRIAL_ROWS = 5;
/** A name may have 256 bytes, and a character up to 4. */
const NAME_CHARACTERS_MAX = 64;

/** Of a larger file, only the first rows are checked before it is submitted. A worker checks the rest. */
const CHECKED_BYTES_MAX = 20 * 1024 * 1024;
const CHECKED_ROWS = 1000;

/** The options that change how a file is read. */
const READING_OPTIONS = ["encoding", "skip_unreadable"];

/**
 * @param {App} app
 * @returns {Page}
 */
export function submitPage(app) {
  let problem = "";
  /** With the request that it is for. @type {{body: string, forecast: Forecast} | null} */
  let estimate = null;
  /** @type {{path: string, items: ReturnType<typeof resultItems>, job?: Job, results?: Result[]} | null} */
  let trial = null;

  const file = fileField(app.render);
  const fields = draftFields(app.me, (name) => {
    if (READING_OPTIONS.includes(name)) file.reread();
    app.render();
  });
  file.reread();

  /**
   * A button that acts on the request. Its error is shown beside it.
   * @param {string} label
   * @param {(body: Body) => Promise<unknown>} action
   * @param {string} [kind]
   */
  function formButton(label, action, kind = "plain") {
    const run = async () => {
      problem = "";
      try {
        await file.uploaded();
        await action(requestBody());
      } catch (error) {
        problem = explain(error);
        app.render();
        document.querySelector("#problem")?.scrollIntoView({ block: "nearest" });
      }
    };
    return button(label, () => app.act(run), { kind, disabled: app.isBusy() });
  }

  /**
   * @param {Body} body
   * @param {Options} [options]
   */
  async function estimateAll(body, options) {
    estimate = { body: JSON.stringify(body), forecast: await post("forecast", body, options) };
  }

  /**
   * Finds the mistakes in a prompt or a file now, and not as a failed job.
   * @param {Body} body
   */
  async function check(body) {
    try {
      await (isLarge() ? post("forecast", firstRows(body, CHECKED_ROWS)) : estimateAll(body));
    } catch (error) {
      // A file that is slow to read must not bar the job. A worker checks it before any call.
      if (!(error instanceof NoAnswer)) throw error;
    }
  }

  /** @param {Body} body */
  async function submit(body) {
    await check(body);
    location.assign(`#/jobs/${await createJob("job", body)}`);
  }

  /** @param {Body} body */
  async function tryRows(body) {
    await check(body);
    const { batch: _, ...live } = firstRows(body, TRIAL_ROWS);
    const title = `Trial of ${body.name ?? draft.file?.name ?? "a text"}`;
    const name = [...title].slice(0, NAME_CHARACTERS_MAX).join("");
    const path = `jobs/${await createJob("trial", { ...live, name, cache: true })}`;
    trial = { path, items: resultItems(app, path) };
    app.render();
    document.querySelector("aside")?.scrollIntoView({ block: "nearest" });
  }

  /** @param {AbortSignal} signal */
  async function followTrial(signal) {
    if (!trial || trial.job?.ended_at) return;
    /** @type {Job} */
    const job = await get(trial.path, { signal });
    /** @type {ResultPage} */
    const { results } = await get(`${trial.path}/results?skip_unfinished=true`, { signal });
    trial = { ...trial, job, results };
    // The estimate can now go by the length of real answers.
    if (job.ended_at && estimate && !isLarge()) await estimateAll(parse(estimate.body), { signal });
  }

  function trialCard() {
    if (!trial?.job) return null;
    const { path, job, results = [], items } = trial;
    const trouble = job.waiting_on ?? (results.length ? null : job.error);
    const link = el("a", { href: `#/${path}` }, "Open");
    return card(
      "Trial",
      el("div.actions", {}, el("small", {}, money(job.usage.cost_usd)), badge(job.state), link),
      trouble && notice("paused", cause(trouble)),
      el("ol.results", {}, items(results)),
    );
  }

  function clear() {
    if (!confirm("Clear the whole form?")) return;
    clearDraft();
    [problem, estimate, trial] = ["", null, null];
    file.remove();
  }

  const render = () => [
    el("div.title", {}, el("h1", {}, "New job"), el("div.actions", {}, button("Clear", clear))),
    el(
      "div.beside",
      {},
      // Not a <form>, in which Enter would submit, and so spend money.
      el(
        "section.card.stack",
        {},
        !file.isChosen() && fields.text(),
        file.render(),
        fields.question(file.columns()),
        fields.basics(),
        fields.more(),
        el(
          "div.inline",
          {},
          formButton("Submit", submit, "primary"),
          formButton(`Try ${TRIAL_ROWS} rows`, tryRows),
          formButton("Estimate", (body) => estimateAll(body, { timeoutMs: LONG_TIMEOUT_MS })),
          app.isBusy() && el("small", {}, "Working…"),
        ),
        el("div", { id: "problem", role: "alert" }, problem && notice("failed", problem)),
      ),
      el(
        "aside.stack",
        {},
        estimate &&
          estimate.body === currentBody() &&
          forecastCard(estimate.forecast, entered("batch") !== ""),
        trialCard(),
      ),
    ),
  ];

  return { title: () => "New job", feeds: [{ load: followTrial, intervalMs: () => 500 }], render };
}

const isLarge = () => (draft.file?.bytes ?? 0) > CHECKED_BYTES_MAX;

/**
 * @param {Body} body
 * @param {number} rows
 * @returns {Body}
 */
const firstRows = (body, rows) => ({ ...body, limit: Math.min(rows, Number(body.limit ?? rows)) });

/** As JSON, or null while the form has a mistake. */
function currentBody() {
  try {
    return JSON.stringify(requestBody());
  } catch {
    return null;
  }
}
