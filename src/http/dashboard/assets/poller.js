// Keeps one feed of a page fresh.

/** @import { Feed } from "./types.js" */

/** A feed that is slow to load waits this many times as long, to spare the server. */
const REST_FACTOR = 3;

export class Poller {
  /** Why the latest load has failed, if it has. @type {unknown} */
  error = null;
  #abort = new AbortController();
  #timer = 0;
  #feed;
  #onLoad;

  /**
   * @param {Feed} feed
   * @param {() => void} onLoad Called after each load, whether or not it has failed.
   */
  constructor(feed, onLoad) {
    this.#feed = feed;
    this.#onLoad = onLoad;
  }

  /** Loads now. A load in flight is aborted, so that its late answer cannot replace a newer one. */
  async restart() {
    this.stop();
    this.#abort = new AbortController();
    const [{ signal }, began] = [this.#abort, performance.now()];
    const error = await this.#feed.load(signal).catch((error) => error);
    if (signal.aborted) return;
    this.error = error ?? null;
    const restMs = error ? 0 : (performance.now() - began) * REST_FACTOR;
    this.#schedule(Math.max(this.#feed.intervalMs(), restMs));
    this.#onLoad();
  }

  stop() {
    this.#abort.abort();
    clearTimeout(this.#timer);
  }

  /** @param {number} delayMs */
  #schedule(delayMs) {
    // A hidden tab loads nothing. The application restarts it when it is shown again.
    this.#timer = setTimeout(() => document.hidden || this.restart(), delayMs);
  }
}
