/** What goes to midcall and what comes back. Field names are the API's. */

export type Format = "openai-chat" | "openai-responses" | "openai-realtime" | "anthropic" | "gemini" | "mcp";
export type Variable = string | number | boolean;

export interface CallFields {
  id?: string;
  number?: number;
  agent?: string;
  channel?: "phone" | "web";
  direction?: "inbound" | "outbound";
  jurisdiction?: string;
  from_number?: string;
  to_number?: string;
  origin_domain?: string;
  timezone?: string;
  language?: string;
  vars?: Record<string, Variable>;
  metadata?: Record<string, unknown>;
}

export interface Result {
  /** Null if midcall gave no result. */
  id: string | null;
  call_id: string;
  tool_call_id: string | null;
  name: string;
  status: "ok" | "error" | "unknown" | "pending";
  /** The text for the model. */
  output: string;
  /** With the code `needs_confirmation`, `say` is the question for the caller. */
  error: { code: string; message: string; say?: string } | null;
  http_status: number | null;
  attempts: number;
  replayed: boolean;
  truncated: boolean;
  vars: Record<string, Variable>;
  duration_ms: number;
  prefetched?: boolean;
  /** The outcomes of earlier actions that the model has missed. */
  meanwhile?: Result[];
  /** Only in an outcome. */
  arguments?: Record<string, unknown>;
}

/** A background tool's `result`, or the `outcome` of an action whose result the model has not seen. */
export interface CallEvent {
  kind: "result" | "outcome";
  result: Result;
}

/** midcall refused a request, or could not be reached (`unreachable`) or started (`start_failed`). */
export class MidcallError extends Error {
  override name = "MidcallError";

  constructor(
    readonly code: string,
    message: string,
    readonly httpStatus: number | null = null,
    /** midcall may have acted on the request all the same. */
    public inDoubt = false,
  ) {
    super(message);
  }
}

const NOT_RUN = "The tool could not be run. Nothing was changed.";
const IN_DOUBT =
  "No answer came, and the action may have taken effect. Do not claim that it succeeded or that it failed.";

/** What the model is told when midcall gave no result. The cause, which may name a host, stays in `error`. */
export function resultInPlaceOf(error: MidcallError, of: Pick<Result, "call_id" | "tool_call_id" | "name">): Result {
  return {
    id: null,
    call_id: of.call_id,
    tool_call_id: of.tool_call_id,
    name: of.name,
    status: error.inDoubt ? "unknown" : "error",
    output: JSON.stringify({ error: { code: error.code, message: error.inDoubt ? IN_DOUBT : NOT_RUN } }),
    error: { code: error.code, message: error.message },
    http_status: null,
    attempts: 0,
    replayed: false,
    truncated: false,
    vars: {},
    duration_ms: 0,
  };
}
