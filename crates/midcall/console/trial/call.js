// The call that a trial runs in. It runs no `call_start` or `call_end` tool, so only what a person asks for is sent.
/** @import { Call, Failure, JsonObject, TrialValues } from "../base/types.js" */
import { path, post, request } from "../base/api.js";

/** Longer than any tool may take. */
const INVOCATION_TIMEOUT_MS = 15 * 60_000;

export class TrialCall {
  #turn = 0;
  isOpen = true;

  /** @param {Call} record */
  constructor(record) {
    this.record = record;
  }

  /** @param {TrialValues} values */
  static async start({ call, variables }) {
    const fields = { ...call, vars: variables, metadata: { source: "console" }, triggers: false };
    return new TrialCall(await post("calls", fields));
  }

  /**
   * Uses a tool in a new turn. With a `definition`, that is used in place of the saved one.
   * @param {{ name: string, definition?: JsonObject }} tool
   * @param {JsonObject} values
   * @returns {Promise<{ status: string, error: Failure | null }>}
   */
  invoke({ name, definition }, values) {
    this.#turn += 1;
    const body = { ...(definition ? { definition } : { name, internal: true }), arguments: values, turn: this.#turn };
    const route = path`calls/${this.record.id}/${definition ? "try" : "invoke"}`;
    return request("POST", route, { body, timeoutMs: INVOCATION_TIMEOUT_MS });
  }

  /** If this fails, the call ends as an idle one does. */
  async end() {
    if (!this.isOpen) return;
    this.isOpen = false;
    await post(path`calls/${this.record.id}/end`).catch(() => {});
  }
}
