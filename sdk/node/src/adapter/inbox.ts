/** What the model has yet to be told. Each notice is taken from here once. */

import * as notices from "../notices.js";
import { type CallEvent, type MidcallError, type Result, resultInPlaceOf } from "../types.js";

/** A notice. One that reports an `ending` deserves a reply from the model. */
export interface Entry {
  notice: notices.Notice;
  ending?: string;
}

/** An outcome comes on the event stream and again in `meanwhile`, in either order. This keeps the first. */
export class Inbox {
  #entries: Entry[] = [];
  readonly #known = new Set<string>();
  readonly #awaited = new Map<string | null, Result>();
  /** A background result can overtake its own `pending`, or belong to another user of the call. */
  readonly #unclaimed = new Map<string | null, Result>();

  get isEmpty(): boolean {
    return this.#entries.length === 0;
  }

  /** Queues notices, or puts back those that did not reach the model. */
  add(...entries: Entry[]): void {
    this.#entries.push(...entries);
  }

  /** Empties the queue. */
  take(): Entry[] {
    return this.#entries.splice(0);
  }

  /** Takes in an event of the call's stream. */
  receive({ kind, result }: CallEvent): void {
    if (kind === "outcome") this.#addOutcome(result);
    else if (this.#awaited.delete(result.id)) this.#addOnce(result, notices.finished(result));
    else this.#unclaimed.set(result.id, result);
  }

  /** The model is getting this result directly. */
  markSeen(result: Result): void {
    this.#known.add(endingOf(result));
    this.#entries = this.#entries.filter(({ ending }) => ending !== endingOf(result));
    for (const outcome of result.meanwhile ?? []) this.#addOutcome(outcome);
    if (result.status !== "pending") return;
    this.#awaited.set(result.id, result);
    const finished = this.#unclaimed.get(result.id);
    if (finished) this.receive({ kind: "result", result: finished });
  }

  /** The model did not get this result after all, so its outcome will be news. */
  markUnseen(result: Result): void {
    this.#known.delete(endingOf(result));
  }

  /** The stream is lost for good, so the background results that are awaited end `unknown`. */
  giveUp(error: MidcallError): void {
    error.inDoubt = true;
    for (const pending of this.#awaited.values()) {
      const unknown = resultInPlaceOf(error, pending);
      this.add({ notice: notices.finished(unknown), ending: endingOf(unknown) });
    }
    this.#awaited.clear();
  }

  #addOutcome(result: Result): void {
    const isWithdrawnQuestion = result.error?.code === "needs_confirmation";
    if (!isWithdrawnQuestion) this.#addOnce(result, notices.outcome(result));
  }

  #addOnce(result: Result, notice: notices.Notice): void {
    const ending = endingOf(result);
    if (this.#known.has(ending)) return;
    this.#known.add(ending);
    this.add({ notice, ending });
  }
}

/** An action can end twice: `unknown`, and then as it was settled. */
function endingOf({ id, status }: Result): string {
  return `${id} ${status}`;
}
