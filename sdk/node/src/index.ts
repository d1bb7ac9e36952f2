export type { ToolOptions, ToolUse } from "./adapter/conversation.js";
export { Call, type InvokeOptions } from "./call.js";
export { Client, type ClientOptions, type LocalOptions } from "./client.js";
export { type CallEvent, type CallFields, type Format, MidcallError, type Result, type Variable } from "./types.js";
export { type Signature, type SignedRequest, verify } from "./verify.js";
