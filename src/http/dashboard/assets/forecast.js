// What a job would send and cost.

import { el } from "./dom.js";
import { count, counted, duration, money } from "./format.js";
import { card, facts, figure, table } from "./widgets.js";

/** @import { Forecast } from "./types.js" */

/**
 * @param {Forecast} forecast
 * @param {boolean} isBatch
 */
export function forecastCard(forecast, isBatch) {
  const { chunks, reused, input_tokens, output_tokens, cost_usd, steps } = forecast;
  const basis = forecast.measured_answers
    ? `Answers are taken to have ${counted(forecast.answer_tokens, "token")}, like the ${count(forecast.measured_answers)} so far.`
    : `Answers are assumed to have ${counted(forecast.answer_tokens, "token")}. A trial measures them.`;
  const stepRows = steps?.map((step) => ({
    key: step.name,
    cells: [step.name, count(step.calls), money(step.cost_usd)],
  }));
  return card(
    "Estimate",
    null,
    el(
      "dl.figures",
      {},
      figure("Rows", count(chunks), reused > 0 && `${count(reused)} already answered`),
      figure("Cost", money(cost_usd), cost_usd === null && "no price is known"),
      figure(
        "Tokens",
        count(input_tokens + output_tokens),
        `${count(input_tokens)} in, ${count(output_tokens)} out`,
      ),
      figure(
        "Time",
        isBatch ? "Up to a day" : duration(forecast.seconds),
        isBatch && steps && "for each step",
      ),
    ),
    el("p", {}, el("small", {}, basis)),
    stepRows && table(["Step", "Calls.number", "Cost.number"], stepRows),
    facts([["First prompt", el("pre", {}, forecast.first_prompt)]]),
  );
}
