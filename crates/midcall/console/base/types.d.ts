// What the console reads of the API's answers, and the few other types that its modules share.

/** A number kept as its digits, because a float would change them. */
export interface RawNumber {
  readonly rawJSON: string;
}
export type Json = null | boolean | number | string | RawNumber | Json[] | JsonObject;
export interface JsonObject {
  [key: string]: Json;
}

export type Child = Node | string | null | undefined | false | Child[];
export type Attributes = {
  [name: string]:
    string | number | boolean | null | undefined | Partial<CSSStyleDeclaration> | ((event: never) => void);
};
type TagOf<Selector> = Selector extends `${infer Tag}.${string}` ? Tag : Selector;
export type ElementOf<Selector> =
  TagOf<Selector> extends keyof HTMLElementTagNameMap ? HTMLElementTagNameMap[TagOf<Selector>] : HTMLElement;

export type Query = Record<string, string | number | null | undefined>;
export interface Page<Item> {
  data: Item[];
  next_cursor: string | null;
}

export type Status = "ok" | "error" | "unknown" | "pending";

export interface Call {
  id: string;
  number: number;
  agent: string | null;
  channel: "phone" | "web";
  direction: "inbound" | "outbound";
  jurisdiction: string | null;
  from_number: string | null;
  to_number: string | null;
  origin_domain: string | null;
  timezone: string | null;
  language: string | null;
  vars: JsonObject;
  metadata: JsonObject;
  created_at: string;
  ended_at: string | null;
}

export interface Brief {
  id: string;
  name: string;
  status: Status;
  code: string | null;
  replayed: boolean;
}
export interface CallActivity extends Call {
  invocations: Brief[];
  invocation_count: number;
}

export interface Attempt {
  start_ms: number;
  dns_ms: number;
  connect_ms: number;
  tls_ms: number;
  wait_ms: number;
  body_ms: number;
  reused: boolean;
  http_status: number | null;
  error: string | null;
}
export interface Failure {
  code: string;
  message: string;
  say?: string;
}
export interface SentRequest {
  method: string;
  url: string;
  headers: Record<string, string>;
  body: string | null;
}
export interface Entry {
  id: string;
  call_id: string;
  tool_call_id: string | null;
  name: string;
  status: Status;
  output: string | null;
  error: Failure | null;
  http_status: number | null;
  attempts: number;
  replayed: boolean;
  truncated: boolean;
  vars: JsonObject;
  used_vars: JsonObject;
  duration_ms: number;
  created_at: string;
  turn: number;
  effect: string | null;
  given_arguments: Json;
  arguments: Json;
  request: SentRequest | null;
  response: string | null;
  attempt_log: Attempt[];
  replay_of: string | null;
  resend_of: string | null;
  settled_by: "late_answer" | "person" | "reconcile" | "resend" | null;
  told: { status: Status; output: string | null } | null;
  awaiting_answer: boolean;
  verdict: { status: Status; at: string } | null;
  guard: "after" | "at_most" | "from" | "rules" | "confirm" | null;
  confirms: string | null;
  parent_id: string | null;
  earlier_call_id: string | null;
  prefetched: boolean;
  hint: string | null;
}
export interface Unsettled {
  invocation: Entry;
  call: Call;
}

/** What the other invocations of a call say about one of them. */
export interface Relations {
  /** Whether it is a step of its parent, or a look-up that asked about it. */
  role?: "step" | "look-up";
  /** The resend that now stands for it. */
  resentAs?: string;
  /** The invocation that asked the caller about it. */
  question?: { turn: number; say?: string };
  /** The invocation that followed its question. */
  confirmedBy?: { id: string; turn: number };
  /** How each look-up about it ended. */
  lookUps?: Status[];
}

export interface Usage {
  count: number;
  errors: number;
  p50_ms: number | null;
  p95_ms: number | null;
}
export interface ToolUsage extends Usage {
  series: Usage[];
}
export interface Stats {
  starts: string[];
  tools: (ToolUsage & { name: string })[];
}
export interface Series {
  label: string | null;
  tone: string;
  values: (number | null)[];
  overall: number | null;
}

export type Tool = JsonObject & {
  name: string;
  source: "file" | "api";
  effective_effect: string;
  description?: string;
  function?: { description?: string };
};

/** The keywords of JSON Schema that decide what a field looks like. */
export interface Schema {
  $ref?: string;
  allOf?: Schema[];
  anyOf?: Schema[];
  oneOf?: Schema[];
  type?: string | string[];
  nullable?: boolean;
  enum?: Json[];
  const?: Json;
  format?: string;
  description?: string;
  examples?: Json[];
  properties?: Record<string, Schema>;
  patternProperties?: Record<string, Schema>;
  additionalProperties?: Schema | boolean;
  required?: string[];
}
export interface ToolForm {
  name: string;
  parameters: Schema;
  hidden: string[];
  variables: string[];
  effect: string;
}
export interface Fault {
  line: number | null;
  message: string;
}
export interface CheckedDraft {
  faults: Fault[];
  definition: JsonObject | null;
  form: ToolForm | null;
}

/** What a trial sends. `call` holds the fields of its call, but for the variables. */
export interface TrialValues {
  arguments: JsonObject;
  variables: JsonObject;
  call: JsonObject;
}

export interface Webhook {
  id: string;
  url: string;
  profile?: string;
}
export interface DeliveryAttempt {
  at: string;
  http_status: number | null;
  error: string | null;
  duration_ms: number;
}
export interface Delivery {
  id: string;
  webhook_id: string;
  type: string;
  status: "pending" | "delivered" | "failed";
  created_at: string;
  next_attempt_at: string | null;
  attempts: number;
  attempt_log: DeliveryAttempt[];
  body: string;
}

export interface Tenant {
  id: string;
  name: string;
  default: boolean;
}
/** Who is signed in to a tab. `home` is the key's own tenant, or for the operator the default one. */
export interface Session {
  key: string;
  isOperator: boolean;
  home: string;
}

declare global {
  interface JSON {
    parse(text: string, reviver: (key: string, value: unknown, context: { source?: string }) => unknown): unknown;
    rawJSON(text: string): RawNumber;
    isRawJSON(value: unknown): value is RawNumber;
  }
}
