// Picks the page for the address, keeps it fresh, runs its actions and shows what has failed.

import { address } from "./address.js";
import { forgetKey, get, hasKey, useKey } from "./api.js";
import { el, patch } from "./dom.js";
import { clearDraft } from "./draft.js";
import { explain, NoAnswer, Refusal } from "./errors.js";
import { jobPage } from "./job.js";
import { jobsPage } from "./jobs.js";
import { lettersPage } from "./letters.js";
import { Poller } from "./poller.js";
import { submitPage } from "./submit.js";
import { button, field, form, notice } from "./widgets.js";

/** @import { App, Me, Page } from "./types.js" */

/** Longer than a double click, whose second half could hit a button that has just appeared. */
const ACTION_MIN_MS = 600;
/** How long to show that an action got no answer, once the server answers again. */
const NO_ANSWER_SHOWN_MS = 5000;

/** @type {Me | null} */
let me = null;
/** @type {Page & {key: string}} */
let page = { key: "", title: () => "", feeds: [], render: () => null };
/** @type {Poller[]} */
let pollers = [];
/** The pages with an action under way. @type {Set<Page>} */
const acting = new Set();
let hasJustActed = false;
/** Why the user's latest action has failed. @type {{message: string, until: number} | null} */
let refusal = null;
/** Why the page is out of date. */
let outage = "";

/** @param {unknown} error */
const needsKey = (error) => error instanceof Refusal && error.status === 401;

const isBusy = () => hasJustActed || acting.has(page);

/** @type {App["act"]} */
async function act(action) {
  if (isBusy()) return;
  const actor = page;
  acting.add(actor);
  [hasJustActed, refusal] = [true, null];
  setTimeout(() => {
    hasJustActed = false;
    render();
  }, ACTION_MIN_MS);
  render();
  try {
    await action();
  } catch (error) {
    const until = error instanceof NoAnswer ? performance.now() + NO_ANSWER_SHOWN_MS : Infinity;
    const doubt = error instanceof NoAnswer ? " Your action may not have taken effect." : "";
    refusal = { message: explain(error) + doubt, until };
  }
  // The buttons stay disabled until the page shows what the action has done.
  await refresh();
  acting.delete(actor);
  render();
}

function refresh() {
  const loads = pollers.map((poller) => poller.restart());
  render();
  return Promise.all(loads);
}

function onLoad() {
  const error = pollers.find((poller) => poller.error)?.error;
  if (needsKey(error)) return askForKey(hasKey() ? `Wrong key: ${explain(error)}` : "");
  outage = error ? explain(error) : "";
  if (error instanceof NoAnswer) outage += " What you see may be out of date.";
  if (refusal && refusal.until < performance.now()) refusal = null;
  render();
}

/**
 * @param {string} key
 * @param {Page} next
 */
function show(key, next) {
  for (const poller of pollers) poller.stop();
  [page, refusal, outage] = [{ ...next, key }, null, ""];
  pollers = next.feeds.map((feed) => new Poller(feed, onLoad));
  refresh();
}

/** Asks the server who the user is, and then opens the page. */
function start() {
  /** @param {AbortSignal} signal */
  const load = async (signal) => {
    me = await get("me", { signal });
    route();
  };
  show("start", { title: () => "", feeds: [{ load, intervalMs: () => 1000 }], render: () => null });
}

/** @param {string} reason */
function askForKey(reason) {
  forgetKey();
  me = null;
  /** @param {FormData} values */
  const signIn = (values) => {
    try {
      useKey(String(values.get("key")).trim());
      start();
    } catch (error) {
      askForKey(explain(error));
    }
  };
  show("sign-in", { title: () => "Sign in", feeds: [], render: () => signInCard(signIn) });
  refusal = reason ? { message: reason, until: Infinity } : null;
  render();
}

/** @param {(values: FormData) => void} signIn */
function signInCard(signIn) {
  const input = el("input", { name: "key", type: "password", required: true, autocomplete: "off" });
  const content = form(signIn, field("API key", input), el("button.primary", {}, "Sign in"));
  return el("section.card.narrow", {}, el("h1", {}, "Sign in"), content);
}

function signOut() {
  clearDraft();
  askForKey("");
}

function route() {
  const { path } = address();
  if (!me) return;
  if (page.key === `/${path}`) return refresh();
  /** @type {App} */
  const app = { me, act, render, isBusy };
  const [section, id] = path.split("/");
  if (section === "jobs" && id) show(`/${path}`, jobPage(app, id));
  else if (section === "new") show(`/${path}`, submitPage(app));
  else if (section === "dlq" && me.is_admin) show(`/${path}`, lettersPage(app));
  else show(`/${path}`, jobsPage(app));
}

/** @param {Me} me */
function tabsAndUser(me) {
  /**
   * @param {string} path
   * @param {string} name
   */
  const tab = (path, name) =>
    el("a", { key: path, href: `#${path}`, "aria-current": path === page.key && "page" }, name);
  const user = el("small", {}, `${me.tenant}${me.is_admin ? " (admin)" : ""}`);
  return [
    tab("/", "Jobs"),
    me.is_admin && tab("/dlq", "Dead letters"),
    tab("/new", "New job"),
    hasKey() && el("div.actions", {}, user, button("Sign out", signOut)),
  ];
}

function content() {
  try {
    return page.render();
  } catch (error) {
    return notice("failed", explain(error));
  }
}

function render() {
  const trouble = refusal?.message || outage;
  document.title = [page.title(), "promptmill"].filter(Boolean).join(" · ");
  patch(document.body, [
    el("nav", {}, el("span.brand", {}, "promptmill"), me && tabsAndUser(me)),
    el("div.alert", { role: "alert" }, trouble && notice("failed", trouble)),
    el("main", { key: page.key }, content()),
  ]);
}

addEventListener("hashchange", route);
document.addEventListener("visibilitychange", () => document.hidden || refresh());
start();
