export { Paddock, type ListOptions } from "./client.js";
export type { Config } from "./config.js";
export { PaddockError, type ErrorCode } from "./errors.js";
export { Process } from "./process.js";
export { Sandbox } from "./sandbox.js";
export type * from "./types.js";
