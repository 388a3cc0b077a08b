// What a user can do to a job. Only the actions that can work in its state are offered.

import { download, now, post } from "./api.js";
import { el } from "./dom.js";
import { Refusal } from "./errors.js";
import { cause, counted, isActive, jobName } from "./format.js";
import { button, card, field, form, options, submitButton } from "./widgets.js";

/** @import { App, Job, Settings } from "./types.js" */

const DOWNLOADS = { csv: "CSV", xlsx: "Excel", jsonl: "JSONL" };

/** The pauses that another model or provider can end. */
const PROVIDER_FAULTS = [
  "insufficient_quota",
  "invalid_api_key",
  "model_not_found",
  "provider_outage",
  "provider_unreachable",
  "unknown_provider",
];

/** @param {Job} job */
const pauseCode = ({ state, waiting_on }) => (state === "paused" && waiting_on?.code) || "";

/**
 * A pause for the tenant's budget has the same code. Only its message names the tenant.
 * @param {Job} job
 */
const isAtOwnBudget = (job) =>
  pauseCode(job) === "budget" && !job.waiting_on?.message.includes("tenant");

/**
 * @param {App} app
 * @param {Job} job
 * @param {"pause" | "resume" | "retry" | "cancel"} action
 * @param {object} [body]
 */
const steer = (app, job, action, body) =>
  app.act(async () => {
    /** @type {Job} */
    const { state, waiting_on } = await post(`jobs/${job.job_id}/${action}`, body);
    if (state === "paused" && action !== "pause")
      throw new Refusal(`The job is still paused: ${waiting_on?.message}`);
  });

/**
 * The buttons beside a job's title.
 * @param {App} app
 * @param {Job} job
 */
export function actions(app, job) {
  const disabled = app.isBusy();
  if (job.ended_at) return job.progress.chunks > 0 && downloads(app, job);
  const cancel = () =>
    confirm("Cancel this job for good? Its answers so far stay.") && steer(app, job, "cancel");
  return el(
    "div.actions",
    {},
    isActive(job) && button("Pause", () => steer(app, job, "pause"), { disabled }),
    job.state === "paused" &&
      !isAtOwnBudget(job) &&
      button("Resume", () => steer(app, job, "resume"), { kind: "primary", disabled }),
    button("Cancel", cancel, { kind: "danger", disabled }),
  );
}

/**
 * @param {App} app
 * @param {Job} job
 */
function downloads(app, job) {
  const stem = jobName(job).replace(/\.\w{1,5}$/, "");
  const buttons = Object.entries(DOWNLOADS).map(([format, name]) => {
    const save = () =>
      download(`jobs/${job.job_id}/download?format=${format}`, `${stem}-results.${format}`);
    return button(`Download ${name}`, () => app.act(save), { disabled: app.isBusy() });
  });
  return el("div.actions", { key: "downloads" }, buttons);
}

/**
 * The form that gets a stopped job going, or runs its failed rows again.
 * @param {App} app
 * @param {Job} job
 * @param {Settings} settings
 */
export function remedy(app, job, settings) {
  if (isAtOwnBudget(job)) return budgetCard(app, job);
  const isOverdue = settings.deadline !== null && Date.parse(settings.deadline) <= now();
  const cannotRun = job.state === "canceled" || isOverdue || pauseCode(job) === "budget";
  const error = job.commonest_error;
  if (error) {
    const { failed } = job.progress;
    const title = failed ? `${counted(failed, "row")} failed` : "The summary failed";
    const example = el("p.bad", {}, `${error.count} × ${cause(error)}`);
    return card(
      title,
      null,
      example,
      !cannotRun && retryForm(app, job, settings, "Retry failures"),
    );
  }
  if (!cannotRun && PROVIDER_FAULTS.includes(pauseCode(job)))
    return card(
      "Go on with another model",
      null,
      retryForm(app, job, settings, "Switch and resume"),
    );
  return job.error?.code === "worker_lost" && retryForm(app, job, settings, "Retry");
}

/**
 * @param {App} app
 * @param {Job} job
 */
function budgetCard(app, job) {
  /** @param {FormData} values */
  const send = (values) => steer(app, job, "resume", { budget_usd: Number(values.get("usd")) });
  const input = el("input", {
    name: "usd",
    type: "number",
    step: "any",
    min: job.budget_usd,
    required: true,
  });
  const content = [field("New budget in USD", input), submitButton("Resume with it", app.isBusy())];
  return card("Raise the budget", null, form(send, el("div.inline", {}, content)));
}

/**
 * @param {App} app
 * @param {Job} job
 * @param {Settings} settings
 * @param {string} label
 */
function retryForm(app, job, settings, label) {
  /** @param {FormData} values */
  const send = (values) => {
    const changes = {
      max_tokens: Number(values.get("max_tokens")) || null,
      model: String(values.get("model")).trim() || null,
      provider: values.get("provider") || null,
    };
    const question = questionBeforeRetry(job, Object.values(changes).some(Boolean));
    if (!app.isBusy() && (!question || confirm(question))) steer(app, job, "retry", changes);
  };
  const others = app.me.providers.filter((name) => name !== settings.provider);
  const provider = el(
    "select",
    { name: "provider" },
    options([["", settings.provider]]),
    options(others.map((name) => [name, name])),
  );
  const limit = { name: "max_tokens", type: "number", min: 1, placeholder: job.max_tokens };
  const fields = [
    field("Longest answer", el("input", limit), "max_tokens"),
    field("Model", el("input", { name: "model", placeholder: settings.model })),
    field("Provider", provider),
  ];
  return form(send, el("div.inline", {}, fields, submitButton(label, app.isBusy())));
}

/**
 * What to ask first, if a retry would do more or less than the user may expect.
 * @param {Job} job
 * @param {boolean} hasChanges
 */
function questionBeforeRetry({ state, progress, commonest_error: error }, hasChanges) {
  const rest = progress.chunks - progress.succeeded - progress.failed;
  const warnings = [
    error &&
      state === "paused" &&
      rest > 0 &&
      `A retry also resumes the job, which has ${counted(rest, "more row")} to run.`,
    error?.code === "truncated" &&
      !hasChanges &&
      "With the same max_tokens, the answers will probably be cut off, and paid for, again.",
    error?.code === "tool_outcome_unknown" && "A tool may already have acted for these rows.",
  ].filter(Boolean);
  return warnings.length > 0 && `${warnings.join(" ")} Retry all the same?`;
}
