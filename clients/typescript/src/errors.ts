import type { Problem } from "./types.js";

/** A class of error. Each implies a different action by the caller. A later daemon may send others. */
export type ErrorCode =
  | "invalid"
  | "unauthenticated"
  | "refused"
  | "not_found"
  | "unsupported"
  | "conflict"
  | "not_running"
  | "exhausted"
  | "unsaved"
  | "command_not_found"
  | "command_not_executable"
  | "no_space"
  | "quota_exceeded"
  | "full"
  | "unavailable"
  | "internal"
  // These three are the client's own.
  | "unreachable"
  | "disconnected"
  | "too_large";

/** Why a call failed. The message names the cause and the fix. */
export class PaddockError extends Error {
  override readonly name = "PaddockError";
  readonly code: ErrorCode;
  /** The HTTP status, if there was an answer. */
  readonly status: number | undefined;
  /** The field, parameter or header at fault, if one is. */
  readonly field: string | undefined;
  /** A registry that wants a login. */
  readonly registry: string | undefined;
  /** Set if the same call may succeed later. */
  readonly retry_after_seconds: number | undefined;

  constructor(code: ErrorCode, message: string, more: Partial<Problem> & { cause?: unknown } = {}) {
    super(message, "cause" in more ? { cause: more.cause } : {});
    this.code = code;
    this.status = more.status;
    this.field = more.field;
    this.registry = more.registry;
    this.retry_after_seconds = more.retry_after_seconds;
  }
}

/** @internal Reads a problem document. Anything else came from something in front of the daemon. */
export function errorOf(text: string, head: Partial<Problem> = {}): PaddockError {
  let problem: Partial<Problem> | null = null;
  try {
    problem = JSON.parse(text) as Partial<Problem> | null;
  } catch {
    // It is reported below.
  }
  if (typeof problem?.code === "string" && typeof problem.detail === "string") {
    return new PaddockError(problem.code as ErrorCode, problem.detail, { ...problem, ...head });
  }
  const what = `the answer is not Paddock's (status ${head.status ?? 200}, ${JSON.stringify(text.slice(0, 200))})`;
  return new PaddockError("internal", `${what}; check the daemon's URL, since no redirect is followed`, head);
}

/** @internal For options that the daemon never sees, and so cannot refuse. */
export function refuseUnknown(rest: object): void {
  for (const field of Object.keys(rest)) {
    throw new PaddockError("invalid", `there is no option ${JSON.stringify(field)}; check its spelling`, { field });
  }
}
