// One visit to a page. All that it loads, and every dialog that it opens, ends when it is left.
/** @import { Query } from "./types.js" */
import { queryString } from "./api.js";

const EVERY_MS = 2000;

/** Makes every view load again now, after a change. */
export const refresh = () => dispatchEvent(new Event("refresh"));

/**
 * @typedef {object} LoadState
 * @property {boolean} isLoading Something has yet to come for the first time.
 * @property {boolean} hasContent Something has come.
 * @property {unknown} error The failure of any loader's latest run.
 */

export class View {
  /** @type {Set<{ hasLoaded: boolean, error: unknown }>} */
  #loaders = new Set();
  #report;

  /**
   * @param {object} visit
   * @param {AbortSignal} visit.signal Aborted when the page is left.
   * @param {string} [visit.address] The part from `#`.
   * @param {string} [visit.id] Of the call or tool that the address names.
   * @param {(state: LoadState) => void} [visit.report]
   */
  constructor({ signal, address = "", id = "", report }) {
    const [href, search] = address.split("?");
    this.signal = signal;
    this.href = href;
    this.id = id;
    /** @type {Query} */
    this.query = Object.fromEntries(new URLSearchParams(search));
    this.#report = report;
  }

  /**
   * Changes the filters in the address, and loads again without leaving the page.
   * @param {Query} query
   */
  setQuery(query) {
    if (this.signal.aborted) return;
    this.query = query;
    history.replaceState(history.state, "", this.href + queryString(query));
    refresh();
  }

  /**
   * Runs `load` now and then repeatedly, while the tab is visible.
   * @param {() => Promise<void>} load
   */
  live(load, everyMs = EVERY_MS) {
    this.#poll(load, everyMs, () => false);
  }

  /**
   * Runs `load` until it has succeeded.
   * @param {() => Promise<void>} load
   */
  once(load) {
    this.#poll(load, EVERY_MS, (loader) => loader.hasLoaded);
  }

  /** @returns {LoadState} */
  get state() {
    const loaders = [...this.#loaders];
    return {
      isLoading: loaders.some((loader) => !loader.hasLoaded),
      hasContent: loaders.some((loader) => loader.hasLoaded),
      error: loaders.find((loader) => loader.error)?.error,
    };
  }

  /**
   * One run at a time. Each loader keeps its own error, so that another's success does not wipe it.
   * @param {() => Promise<void>} load
   * @param {number} everyMs
   * @param {(loader: { hasLoaded: boolean }) => boolean} isDone
   */
  #poll(load, everyMs, isDone) {
    const { signal } = this;
    /** @type {{ hasLoaded: boolean, error: unknown }} */
    const loader = { hasLoaded: false, error: null };
    let timer = 0;
    let isRunning = false;
    let isWantedAgain = false;
    const run = async () => {
      clearTimeout(timer);
      if (signal.aborted || isDone(loader)) return;
      isWantedAgain = isRunning;
      if (isRunning) return;
      isRunning = true;
      try {
        await load();
        loader.hasLoaded = true;
        loader.error = null;
      } catch (error) {
        loader.error = error;
      }
      isRunning = false;
      if (signal.aborted) return;
      this.#report?.(this.state);
      if (isWantedAgain) run();
      else if (!document.hidden) timer = setTimeout(run, loader.error ? Math.min(everyMs, EVERY_MS) : everyMs);
    };
    this.#loaders.add(loader);
    addEventListener("refresh", run, { signal });
    document.addEventListener("visibilitychange", () => document.hidden || run(), { signal });
    run();
  }
}
