// Makes calls: it encodes them, repeats those that may be repeated, and bounds what comes back.

import type { ClientRequest, IncomingMessage } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import type { Config } from "./config.js";
import { findEndpoint, type Endpoint } from "./endpoint.js";
import { errorOf, PaddockError, refuseUnknown } from "./errors.js";

type Scalar = string | number | boolean | undefined;

export interface Call {
  method: "GET" | "POST" | "PUT" | "DELETE";
  /** The segments after /v1. Each stays one segment. */
  path: readonly string[];
  query?: Record<string, Scalar | Scalar[]>;
  headers?: Record<string, string>;
  /** Sent as it is if it is bytes, and otherwise as JSON. */
  body?: object;
  signal?: AbortSignal | undefined;
}

const connectMs = 30_000;
const maxRetryAfterSeconds = 60;
const maxProblemBytes = 1 << 20;

export class Transport {
  readonly #endpoint: Endpoint;
  readonly #retries: number;
  readonly #maxBytes: number;

  constructor({ url, key, ca_file, home, retries = 3, max_bytes = 256 << 20, ...rest }: Config) {
    refuseUnknown(rest);
    for (const [field, value] of Object.entries({ retries, max_bytes })) {
      if (!Number.isInteger(value) || value < 0) {
        throw new PaddockError("invalid", `${field} is ${value}; give a whole number that is not negative`, { field });
      }
    }
    this.#endpoint = findEndpoint({ url, key, ca_file, home });
    this.#retries = retries;
    this.#maxBytes = max_bytes;
  }

  async json<Answer>(call: Call): Promise<Answer> {
    return parse<Answer>((await this.bytes(call)).toString());
  }

  async bytes(call: Call): Promise<Buffer> {
    const chunks: Buffer[] = [];
    let size = 0;
    for await (const chunk of this.chunks(call)) {
      this.#checkSize((size += chunk.length));
      chunks.push(chunk);
    }
    return Buffer.concat(chunks);
  }

  /** Leaving the loop early hangs up. */
  async *chunks(call: Call): AsyncGenerator<Buffer> {
    yield* this.#read(await this.#open(call), call.signal);
  }

  /** Yields the data of server-sent events, up to the one that isLast picks. */
  async *events<Event>(call: Call, isLast: (event: Event) => boolean): AsyncGenerator<Event> {
    const decoder = new TextDecoder();
    let partial = "";
    let failed = false;
    for await (const chunk of this.chunks(call)) {
      const lines = (partial + decoder.decode(chunk, { stream: true })).split("\n");
      partial = lines.pop() ?? "";
      this.#checkSize(partial.length);
      for (const line of lines) {
        failed ||= line === "event: error";
        if (!line.startsWith("data: ")) continue;
        const data = line.slice("data: ".length);
        if (failed) throw errorOf(data);
        const event = parse<Event>(data);
        yield event;
        if (isLast(event)) return;
      }
    }
    throw this.#disconnected(new Error("the stream ended early"));
  }

  /** Yields each page of a list, and asks for the next only once that is wanted. */
  async *pages<Page extends { next_cursor?: string }>(call: Call): AsyncGenerator<Page> {
    let cursor: string | undefined;
    do {
      const page = await this.json<Page>({ ...call, query: { ...call.query, cursor } });
      cursor = page.next_cursor;
      yield page;
    } while (cursor);
  }

  #checkSize(size: number): void {
    if (size > this.#maxBytes) {
      throw new PaddockError("too_large", `the answer is over ${this.#maxBytes} bytes; raise max_bytes, or read a file with files.stream`);
    }
  }

  async #open(call: Call): Promise<IncomingMessage> {
    for (let attempt = 0; ; attempt++) {
      let response: IncomingMessage | undefined;
      while (!response) response = await this.#send(call); // each miss uses up an idle connection
      const status = response.statusCode ?? 0;
      if (status < 300) return response;
      const chunks: Buffer[] = [];
      let size = 0;
      for await (const chunk of this.#read(response, call.signal)) {
        chunks.push(chunk);
        if ((size += chunk.length) > maxProblemBytes) break;
      }
      const after = response.headers["retry-after"] ?? "";
      const error = errorOf(Buffer.concat(chunks).toString(), /^\d+$/.test(after) ? { status, retry_after_seconds: Number(after) } : { status });
      const wait = error.retry_after_seconds ?? Infinity;
      if (attempt >= this.#retries || wait > maxRetryAfterSeconds || !mayRepeat(call, error)) throw error;
      await pause(wait * (1000 + 250 * Math.random()), call.signal); // callers that were refused together come back apart
    }
  }

  /** Returns nothing if it met an idle connection that the daemon had closed, as in a restart, and can be sent again. */
  #send(call: Call): Promise<IncomingMessage | undefined> {
    const { signal } = call;
    signal?.throwIfAborted();
    const target = targetOf(call);
    const headers = { ...call.headers };
    const body = call.body instanceof Uint8Array ? call.body : call.body && Buffer.from(JSON.stringify(call.body, refuseLossy));
    if (body) {
      headers["Content-Type"] = body === call.body ? "application/octet-stream" : "application/json";
    }
    let request: ClientRequest;
    try {
      request = this.#endpoint.request(call.method, target, headers);
    } catch (cause) {
      throw this.#unreachable(cause);
    }
    return new Promise((resolve, reject) => {
      let connected = false;
      const timer = setTimeout(() => request.destroy(new Error(`no connection within ${connectMs / 1000} seconds`)), connectMs).unref();
      const onReady = (): void => {
        connected = true;
        clearTimeout(timer);
      };
      const abort = (): void => void request.destroy(new Error("aborted"));
      signal?.addEventListener("abort", abort);
      request.on("socket", (socket) => (request.reusedSocket ? onReady() : socket.once(this.#endpoint.ready, onReady)));
      request.on("close", () => {
        clearTimeout(timer);
        signal?.removeEventListener("abort", abort);
      });
      request.on("error", (cause: NodeJS.ErrnoException) => {
        if (signal?.aborted) reject(signal.reason);
        // After EPIPE the daemon cannot have had all of the request.
        else if (request.reusedSocket && (cause.code === "EPIPE" || isHarmless(call))) resolve(undefined);
        else reject(connected ? this.#disconnected(cause) : this.#unreachable(cause));
      });
      request.on("response", resolve);
      request.end(body);
    });
  }

  async *#read(response: IncomingMessage, signal: AbortSignal | undefined): AsyncGenerator<Buffer> {
    try {
      yield* response as AsyncIterable<Buffer>;
    } catch (cause) {
      throw signal?.aborted ? signal.reason : this.#disconnected(cause);
    }
  }

  #unreachable(cause: unknown): PaddockError {
    if (cause instanceof PaddockError) return cause;
    return new PaddockError("unreachable", `cannot reach a daemon at ${this.#endpoint.name} (${describe(cause)}); ${this.#endpoint.fix}`, { cause });
  }

  #disconnected(cause: unknown): PaddockError {
    const what = `lost the connection to the daemon at ${this.#endpoint.name} (${describe(cause)})`;
    return new PaddockError("disconnected", `${what}; its sandboxes carry on, and the call may have taken effect`, { cause });
  }
}

/** Waits, unless the signal comes first. */
export async function pause(ms: number, signal: AbortSignal | undefined): Promise<void> {
  await sleep(ms, undefined, { signal }).catch(() => signal?.throwIfAborted());
}

function isHarmless(call: Call): boolean {
  return call.method === "GET" || call.headers?.["Idempotency-Key"] !== undefined;
}

/** After full and quota_exceeded nothing was done. After any other, a command may have started. */
function mayRepeat(call: Call, error: PaddockError): boolean {
  return error.code === "full" || error.code === "quota_exceeded" || (isHarmless(call) && (error.status === 429 || error.status === 503));
}

function targetOf({ path, query = {} }: Call): string {
  // A space names nothing, where an empty segment would name the collection.
  const segments = path.map((segment) => escape(segment || " ").replaceAll(".", "%2E"));
  const pairs = Object.entries(query).flatMap(([name, values]) =>
    [values].flat().flatMap((value) => (value === undefined ? [] : `${escape(name)}=${escape(String(value))}`)));
  return `/v1/${segments.join("/")}${pairs.length > 0 ? "?" : ""}${pairs.join("&")}`;
}

function escape(text: string): string {
  try {
    return encodeURIComponent(text);
  } catch (cause) {
    throw new PaddockError("invalid", `${JSON.stringify(text.slice(0, 80))} has half of a surrogate pair; give whole characters`, { cause });
  }
}

/** JSON would turn these into null or {}, and so a timeout or a limit into none. */
function refuseLossy(field: string, value: unknown): unknown {
  if ((typeof value === "number" && !Number.isFinite(value)) || value instanceof Map || value instanceof Set) {
    throw new PaddockError("invalid", `${field} is ${String(value)}, which JSON cannot hold; give a finite number, an array or a plain object`, { field });
  }
  return value;
}

function parse<Answer>(text: string): Answer {
  try {
    return JSON.parse(text) as Answer;
  } catch {
    throw errorOf(text);
  }
}

function describe(cause: unknown): string {
  return (cause instanceof Error && (cause.message || (cause as NodeJS.ErrnoException).code)) || String(cause);
}
