import { randomUUID } from "node:crypto";
import type { Config } from "./config.js";
import { PaddockError } from "./errors.js";
import { Sandbox, type Abortable } from "./sandbox.js";
import { Transport } from "./transport.js";
import type { CreateOptions, Remains, SandboxInfo, SandboxPage, Template, TemplateList } from "./types.js";

/** Narrows a list of sandboxes. */
export interface ListOptions {
  /** Keeps those that have all of these pairs. */
  metadata?: Record<string, string> | undefined;
  state?: "creating" | "running" | "paused" | "stopped" | undefined;
  /** For the host's user, who sees every project. */
  project?: string | undefined;
  /** How many to fetch at a time. The default is 100. */
  page_size?: number | undefined;
}

/** A client of one daemon. It does not connect until the first call, and needs no closing. */
export class Paddock {
  readonly templates: Templates;
  readonly remains: RemainsStore;
  readonly #transport: Transport;

  constructor(config: Config = {}) {
    this.#transport = new Transport(config);
    this.templates = new Templates(this.#transport);
    this.remains = new RemainsStore(this.#transport);
  }

  /**
   * Returns a sandbox that can run a command at once. On a busy host it waits its turn.
   * While a sandbox made with the same idempotency_key exists, the same request returns that one.
   */
  async create({ idempotency_key, signal, ...body }: CreateOptions & Abortable & { idempotency_key?: string | undefined } = {}): Promise<Sandbox> {
    const key = idempotency_key || randomUUID(); // with one, a retry cannot make a second sandbox
    if (/[^ -~]/.test(key)) {
      throw new PaddockError("invalid", "idempotency_key is not valid; use printable ASCII", { field: "idempotency_key" });
    }
    const info = await this.#transport.json<SandboxInfo>({ method: "POST", path: ["sandboxes"], headers: { "Idempotency-Key": key }, body, signal });
    return new Sandbox(this.#transport, info);
  }

  /** Finds a sandbox by its id, a unique prefix of that, or its name. */
  async get(id: string): Promise<Sandbox> {
    return new Sandbox(this.#transport, await this.#transport.json<SandboxInfo>({ method: "GET", path: ["sandboxes", id] }));
  }

  /** Yields sandboxes, oldest first. */
  async *list({ metadata = {}, page_size, ...rest }: ListOptions = {}): AsyncGenerator<Sandbox> {
    const query = { limit: page_size, ...rest, metadata: Object.entries(metadata).map(([key, value]) => `${key}=${value}`) };
    for await (const page of this.#transport.pages<SandboxPage>({ method: "GET", path: ["sandboxes"], query })) {
      yield* page.sandboxes.map((info) => new Sandbox(this.#transport, info));
    }
  }
}

/** What the project's sandboxes can start from. */
export class Templates {
  readonly #transport: Transport;

  /** @internal */
  constructor(transport: Transport) {
    this.#transport = transport;
  }

  async list(): Promise<Template[]> {
    return (await this.#transport.json<TemplateList>({ method: "GET", path: ["templates"] })).templates;
  }

  /** Deletes one. The sandboxes that came from it are not affected. */
  async remove(name: string): Promise<void> {
    await this.#transport.bytes({ method: "DELETE", path: ["templates", name] });
  }
}

/** What ended sandboxes left with the daemon, by the sandbox's id or name. */
export class RemainsStore {
  readonly #transport: Transport;

  /** @internal */
  constructor(transport: Transport) {
    this.#transport = transport;
  }

  async list(): Promise<Remains[]> {
    return this.#transport.json({ method: "GET", path: ["remains"] });
  }

  /** Yields the work that had no repository on the daemon's host to go to, as a git bundle. */
  bundle(id: string): AsyncGenerator<Uint8Array> {
    return this.#transport.chunks({ method: "GET", path: ["remains", id, "bundle"] });
  }

  /** Yields the files that git does not cover, as a tar archive. */
  archive(id: string): AsyncGenerator<Uint8Array> {
    return this.#transport.chunks({ method: "GET", path: ["remains", id, "archive"] });
  }

  /** Deletes them now. */
  async remove(id: string): Promise<void> {
    await this.#transport.bytes({ method: "DELETE", path: ["remains", id] });
  }
}
