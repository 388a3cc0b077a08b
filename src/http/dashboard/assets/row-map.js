// A job's rows as a grid of cells. A click on a cell shows its rows.

import { navigate } from "./address.js";
import { el } from "./dom.js";
import { count } from "./format.js";
import { card } from "./widgets.js";

/** @import { Cell, RowMap } from "./types.js" */

/** A cell takes the colour of the first of these that it has. */
const STATES = /** @type {const} */ (["failed", "open", "canceled", "waiting", "succeeded"]);

/** @param {string} state */
const nameOf = (state) => (state === "open" ? "in progress" : state);

/** @param {RowMap} map */
export function rowMap({ cell_size, cells }) {
  const keys = STATES.toReversed().map((state) => el("span", {}, el(`i.${state}`), nameOf(state)));
  const scale = cell_size > 1 && el("span", {}, `${count(cell_size)} rows a cell`);
  const grid = cells.map((counts, at) => cell(counts, at * cell_size));
  return card(
    "Rows",
    el("div.legend", {}, scale, keys),
    el("div.map", { role: "img", "aria-label": "A map of the rows' states" }, grid),
  );
}

/**
 * @param {Cell} counts
 * @param {number} from The index of its first row.
 */
function cell(counts, from) {
  const present = STATES.filter((state) => counts[state]);
  const tally = present.map((state) => `${count(counts[state])} ${nameOf(state)}`).join(", ");
  const onclick = () => {
    navigate({ from, status: counts.failed ? "failed" : null });
    document.querySelector("#results")?.scrollIntoView();
  };
  return el(`i.${present[0]}`, { key: from, title: `From row ${count(from)}: ${tally}`, onclick });
}
