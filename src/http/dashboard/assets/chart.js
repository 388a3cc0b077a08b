// A chart of rates over the last few minutes.

import { el } from "./dom.js";
import { compact, duration } from "./format.js";

const [WIDTH, HEIGHT] = [300, 80];

/**
 * The next number up of the form 1, 2, 4, 6 or 8 times a power of 10, so that its half is round too.
 * @param {number} value
 */
function roundUp(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return ([1, 2, 4, 6, 8].find((factor) => factor * power >= value) ?? 10) * power;
}

/**
 * @param {object} chart
 * @param {string} chart.label
 * @param {number} chart.seconds How far back it reaches.
 * @param {{kind: string, values: number[]}[]} chart.lines Evenly spaced values, oldest first.
 * @param {number | null} [chart.limit] Drawn as a dashed line.
 */
export function chart({ label, seconds, lines, limit = null }) {
  const peak = Math.max(0, ...lines.flatMap(({ values }) => values));
  const top = roundUp(Math.max(peak, limit ?? 0, 1));
  /** @param {number} value */
  const y = (value) => (HEIGHT * (1 - value / top)).toFixed(1);
  /**
   * @param {string} kind
   * @param {number} value
   */
  const level = (kind, value) =>
    el(`line.${kind}`, { x1: 0, x2: WIDTH, y1: y(value), y2: y(value) });

  const traces = lines
    .filter(({ values }) => values.some(Boolean))
    .map(({ kind, values }) => {
      const step = WIDTH / (values.length - 1);
      const line = `M${values.map((value, at) => `${(at * step).toFixed(1)} ${y(value)}`).join("L")}`;
      return [
        el(`path.area.${kind}`, { d: `${line}V${HEIGHT}H0Z` }),
        el(`path.trace.${kind}`, { d: line }),
      ];
    });
  const ticks = [top, top / 2, 0];
  const drawing = el(
    "svg",
    {
      viewBox: `0 0 ${WIDTH} ${HEIGHT}`,
      preserveAspectRatio: "none",
      role: "img",
      "aria-label": `${label}, at most ${compact(peak)}`,
    },
    ticks.map((value) => level("grid", value)),
    traces,
    limit !== null && level("limit", limit),
  );
  /** @param {string[]} texts */
  const labels = (texts) => texts.map((text) => el("span", {}, text));
  return el(
    "figure.chart",
    {},
    el("div.values", {}, labels(ticks.map(compact))),
    drawing,
    el("figcaption", {}, labels([`${duration(seconds)} ago`, "now"])),
  );
}
