// One row's result, with its input and the transcript of its calls.

import { get } from "./api.js";
import { el } from "./dom.js";
import { explain } from "./errors.js";
import { cause, count, money } from "./format.js";
import { asText } from "./json.js";
import { facts } from "./widgets.js";

/** @import { App, Provenance, Result, Settings, ToolUse, TranscriptCall } from "./types.js" */

const GLIMPSE_CHARACTERS = 300;

/**
 * Returns the function that renders results of one job. It loads a transcript when that is opened.
 * @param {App} app
 * @param {string} path The job's.
 */
export function resultItems(app, path) {
  /** The calls, or why they could not be loaded. @type {Map<string, TranscriptCall[] | string>} */
  const transcripts = new Map();

  /** @param {Result} result */
  function transcript({ index, generation }) {
    const key = `${index}/${generation}`;
    /** @param {Event} event */
    const ontoggle = async ({ target }) => {
      if (!(target instanceof HTMLDetailsElement && target.open)) return;
      /** @type {Promise<{calls: TranscriptCall[]}>} */
      const loading = get(`${path}/transcripts/${index}`);
      transcripts.set(key, await loading.then(({ calls }) => calls, explain));
      app.render();
    };
    const calls = transcripts.get(key) ?? "Loading…";
    const content = typeof calls === "string" ? calls : calls.map(call);
    return el(
      "details.transcript",
      { key, ontoggle },
      el("summary", {}, "Transcript"),
      calls.length ? content : "No call has given an answer.",
    );
  }

  /**
   * @param {Result[]} results
   * @param {Settings} [settings]
   */
  return (results, settings) =>
    results.map((result) => {
      const { index, input, status, output, error, steps, cost_usd } = result;
      const values = Object.entries(steps ?? {}).filter(([, value]) => value !== null);
      const notes = [provenance(result), cost_usd && money(cost_usd)].filter(Boolean).join(" · ");
      const body = [
        el("details.input", {}, el("summary", {}, glimpse(input)), el("pre", {}, asText(input))),
        status !== "succeeded" && el("p.bad", {}, error ? cause(error) : status),
        steps
          ? facts(values.map(([name, value]) => [name, el("p.output", {}, asText(value, 0))]))
          : output && el("p.output", {}, output),
        el(
          "small",
          {},
          notes,
          isFallback(result, settings) && el("span.badge.paused", {}, "fallback"),
        ),
        transcript(result),
      ];
      return el("li", { key: index }, el("span.index", {}, index), el("div", {}, body));
    });
}

/**
 * The start of a row's values, on one line.
 * @param {unknown} input
 */
export function glimpse(input) {
  const values = input instanceof Object ? Object.values(input) : [input];
  const text = values.map((value) => asText(value, 0).slice(0, GLIMPSE_CHARACTERS)).join(" · ");
  return text.slice(0, GLIMPSE_CHARACTERS).trim() || "Input";
}

/**
 * @param {Provenance} call
 * @param {Settings} [settings]
 */
function isFallback({ provider, model }, settings) {
  if (!settings || (provider === settings.provider && model === settings.model)) return false;
  return settings.fallback.some(
    (fallback) => fallback.provider === provider && (fallback.model ?? settings.model) === model,
  );
}

/** @param {Provenance} call */
const provenance = ({ provider, model, latency_ms, reused }) =>
  [
    model && `${model} on ${provider}`,
    latency_ms !== null && `${count(latency_ms)} ms`,
    reused && "reused",
  ]
    .filter(Boolean)
    .join(" · ");

/** @param {ToolUse} use */
const toolUse = (use) => el("pre", {}, `${use.name}(${asText(use.arguments, 0)})`);

/** @param {TranscriptCall} call */
function call({ step, item, prompt, tool, output, tool_calls, is_error, ...made }) {
  const heading = [step, item !== null && `item ${item}`, provenance(made)];
  const outputName = tool ? "Result" : "Answer";
  return el(
    "section",
    {},
    el("small", {}, heading.filter(Boolean).join(" · ")),
    facts([
      ["Prompt", prompt && el("pre", {}, prompt)],
      ["Tool", tool && toolUse(tool)],
      [is_error ? "Error" : outputName, output && el("pre", {}, output)],
      ["Asks for", tool_calls.length > 0 && tool_calls.map(toolUse)],
    ]),
  );
}
