// An area chart of one figure over time.

import { el } from "./dom.js";
import { compact, span } from "./widgets.js";

const [WIDTH, HEIGHT] = [300, 80];
const SHORTEST_SPAN_MS = 30_000;

/**
 * @param {string} label
 * @param {{at: number, value: number}[]} points
 * @param {number | null} limit Drawn as a line.
 */
export function chart(label, points, limit) {
  const end = points.at(-1)?.at ?? 0;
  const width = Math.max(end - (points[0]?.at ?? 0), SHORTEST_SPAN_MS);
  const peak = Math.max(0, ...points.map(({ value }) => value));
  const top = Math.max(peak, limit ?? 0, 1) * 1.15;
  /** @param {number} value */
  const y = (value) => (HEIGHT * (1 - value / top)).toFixed(1);
  /** @param {number} at */
  const x = (at) => (WIDTH * (1 - (end - at) / width)).toFixed(1);
  const line = points
    .map(({ at, value }, nth) => `${nth ? "L" : "M"}${x(at)} ${y(value)}`)
    .join("");

  const drawing = el(
    "svg",
    {
      viewBox: `0 0 ${WIDTH} ${HEIGHT}`,
      preserveAspectRatio: "none",
      role: "img",
      "aria-label": `${label}, at most ${compact(peak)}`,
    },
    el("path.area", { d: line && `${line}V${HEIGHT}H${x(points[0]?.at ?? end)}Z` }),
    el("path.trace", { d: line }),
    limit !== null && el("line.limit", { x1: 0, x2: WIDTH, y1: y(limit), y2: y(limit) }),
  );
  const scale = el(
    "figcaption",
    {},
    el("span", {}, `last ${span(width / 1000)}`),
    el("span", {}, `peak ${compact(peak)}`),
  );
  return el("figure.chart", {}, drawing, scale);
}
