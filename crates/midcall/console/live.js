// Keeps a view fresh by polling, while its tab is visible and until it is left.

/** Makes every live view reload now, after a change. */
export const refresh = () => dispatchEvent(new Event("refresh"));

/** Runs `load` now and then repeatedly, one run at a time. `report` gets each run's error, or null. */
export function poll(signal, report, load, everyMs = 2000) {
  let timer;
  let runs = Promise.resolve();
  const run = async () => {
    clearTimeout(timer);
    if (signal.aborted) return;
    const error = await load().then(
      () => null,
      (cause) => cause,
    );
    if (signal.aborted) return;
    report(error);
    if (!document.hidden) timer = setTimeout(queue, everyMs);
  };
  const queue = () => {
    runs = runs.then(run);
  };
  addEventListener("refresh", queue, { signal });
  document.addEventListener("visibilitychange", queue, { signal });
  queue();
}
