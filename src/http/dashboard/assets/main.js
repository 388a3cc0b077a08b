// Picks the page for the address, keeps it fresh, and asks for a key when the server wants one.

import { hasKey, Refusal, useKey } from "./api.js";
import { el, patch } from "./dom.js";
import { jobPage } from "./job.js";
import { jobsPage, trackActivity } from "./jobs.js";
import { lettersPage } from "./letters.js";
import { submitPage } from "./submit.js";
import { button, field, form } from "./widgets.js";

/** @import { Act, Page } from "./widgets.js" */

const REFRESH_MS = 1000;
const TABS = { "#/": "Jobs", "#/dlq": "Dead letters", "#/new": "New job" };

/** @type {Page} */
let page = { render: () => [] };
/** Stays until the user's next action. */
let refusal = "";
/** Goes with the next refresh that works. */
let outage = "";
let needsKey = false;

/** @param {unknown} error */
const wordsOf = (error) =>
  error instanceof TypeError
    ? "The server cannot be reached."
    : error instanceof Error
      ? error.message
      : String(error);

/** @type {Act} */
async function act(action) {
  refusal = await action().then(() => "", wordsOf);
  await refresh();
}

async function refresh() {
  try {
    await page.refresh?.();
    outage = "";
  } catch (error) {
    fail(error);
  }
  render();
}

/** @param {unknown} error */
function fail(error) {
  needsKey ||= error instanceof Refusal && error.status === 401;
  outage = needsKey && !hasKey() ? "" : wordsOf(error);
}

function open() {
  const [, section, id = ""] = location.hash.split("/");
  page =
    section === "jobs"
      ? jobPage(act, id)
      : section === "dlq"
        ? lettersPage(act)
        : section === "new"
          ? submitPage(act)
          : jobsPage(act);
  refusal = "";
  refresh();
}

/** @param {string | null} key */
function signIn(key) {
  useKey(key);
  needsKey = false;
  open();
}

function render() {
  const here = location.hash || "#/";
  const tabs = Object.entries(TABS).map(([href, name]) =>
    el("a", { href, "aria-current": href === here && "page" }, name),
  );
  const keyForm = form(
    (values) => signIn(String(values.get("key")).trim()),
    field(
      "API key",
      el("input", { name: "key", type: "password", required: true, autocomplete: "off" }),
    ),
    el("button.primary", {}, "Sign in"),
  );
  const trouble = refusal || outage;
  patch(document.body, [
    el(
      "nav",
      {},
      el("span.brand", {}, "promptmill"),
      tabs,
      hasKey() && button("Sign out", () => signIn(null)),
    ),
    el("div.alert", { role: "alert" }, trouble && el("p.notice.failed", {}, trouble)),
    el(
      "main",
      { id: needsKey ? "sign-in" : here },
      needsKey ? el("section.card.narrow", {}, el("h1", {}, "Sign in"), keyForm) : page.render(),
    ),
  ]);
}

async function keepFresh() {
  if (!document.hidden && !needsKey) {
    await trackActivity().catch(fail);
    await refresh();
  }
  setTimeout(keepFresh, REFRESH_MS);
}

addEventListener("hashchange", open);
open();
keepFresh();
