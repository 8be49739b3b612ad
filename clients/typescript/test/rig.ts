import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { Paddock, PaddockError, type Config, type ErrorCode, type Sandbox } from "paddock-sandbox";

export function env(name: string): string {
  return process.env[name] ?? assert.fail(`${name} is not set; run go test ./internal/clientgen`);
}

/** All that it sends is held to the OpenAPI document. */
export const paddock = new Paddock();
/** This one goes straight to the daemon, and so may send what is wrong. */
export const direct = new Paddock({ url: env("TEST_DIRECT_URL") });
/** The boundary that is quickest to start. */
export const cheap = { boundary: "host", trusted: true };

/** Its first calls meet a fault. */
export function faulty(fault: string, times: number, config: Config = {}): Paddock {
  return new Paddock({ url: `${env("PADDOCK_URL")}/fault/${fault}/1-${times}/${randomUUID()}/`, ...config });
}

/** Returns a sandbox whose next call meets a fault. */
export function spoilt(id: string, fault: string): Promise<Sandbox> {
  return new Paddock({ url: `${env("PADDOCK_URL")}/fault/${fault}/2-2/${randomUUID()}` }).get(id);
}

export async function fails(code: ErrorCode, call: () => unknown, message = /./): Promise<PaddockError> {
  try {
    await call();
  } catch (error) {
    assert(error instanceof PaddockError, String(error));
    assert.equal(error.code, code, error.message);
    assert.match(error.message, message);
    return error;
  }
  assert.fail(`the call did not fail with ${code}`);
}

export async function all<T>(items: AsyncIterable<T>): Promise<T[]> {
  const found: T[] = [];
  for await (const item of items) found.push(item);
  return found;
}
