export { Client } from "./client.js";
export { ClosedError, SendError, reasonName } from "./errors.js";
export { Reason } from "./reasons.js";
