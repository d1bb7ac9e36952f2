// Reading one call.
/** @import { Call, Page } from "./types.js" */
import { ApiError, get } from "./api.js";

/**
 * It asks the list, since a call's own route counts against the limit that running calls need.
 * @param {string} id
 */
export async function readCall(id) {
  /** @type {Page<Call>} */
  const { data } = await get("calls", { id });
  if (data.length === 0) throw new ApiError(404, "there is no such call");
  return data[0];
}
