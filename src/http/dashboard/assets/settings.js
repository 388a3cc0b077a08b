// What a job asks.

import { el } from "./dom.js";
import { draftFrom } from "./draft.js";
import { count, fallbackName } from "./format.js";
import { asText } from "./json.js";
import { button, card, facts } from "./widgets.js";

/** @import { Job, Settings } from "./types.js" */

/** @param {unknown} value */
const block = (value) => value != null && el("pre", {}, asText(value));

/**
 * @param {Job} job
 * @param {Settings} settings
 */
export function settingsCard(job, settings) {
  const { prompt, steps, max_tokens, params } = settings;
  const copy = () => {
    draftFrom(job, settings);
    location.assign("#/new");
  };
  const model = [
    `${settings.model || "No model"} on ${settings.provider}`,
    max_tokens && `at most ${count(max_tokens)} tokens an answer`,
    job.batch && "at half price, by the provider's Batch API",
    `queue ${job.queue}`,
  ];
  const stepDetails = Object.entries(steps ?? {}).map(([name, step]) => {
    const fields = facts(Object.entries(step).map(([field, value]) => [field, block(value)]));
    return el("details", { key: name }, el("summary", {}, name), fields);
  });
  return card(
    "What it asks",
    button("Copy to a new job", copy),
    facts([
      ["Input", settings.inputs.join(", ")],
      [
        "Prompt",
        steps ? null : block(prompt) || "None: a table's own prompts, or a document's summary",
      ],
      ["System", !steps && block(settings.system)],
      ["Steps", steps && stepDetails],
      ["Choices", settings.choices?.join(", ")],
      ["Schema", block(settings.schema)],
      ["Reduce", block(settings.reduce)],
      ["Model", model.filter(Boolean).join(", ")],
      ["Fallbacks", settings.fallback.map(fallbackName).join(", then ")],
      ["Parameters", Object.keys(params).length > 0 && el("code", {}, asText(params, 0))],
      ["Starts at", settings.run_at],
      ["Deadline", settings.deadline],
    ]),
  );
}
