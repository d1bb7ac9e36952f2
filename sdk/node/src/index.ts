export { Call, type InvokeOptions } from "./call.js";
export { Client, type ClientOptions } from "./client.js";
export { type CallFields, type Format, MidcallError, type Result, type Variable } from "./types.js";
export { type Signature, type SignedRequest, verify } from "./verify.js";
