// The ways into and out of a sandbox.

import type { Transport } from "./transport.js";
import type { Egress, EgressLog, Preview, PreviewOptions } from "./types.js";

/** Links to a sandbox's ports. */
export class Previews {
  readonly #transport: Transport;
  readonly #path: string[];

  /** @internal */
  constructor(transport: Transport, sandbox: string) {
    this.#transport = transport;
    this.#path = ["sandboxes", sandbox, "previews"];
  }

  /** Makes a link, which is private by default. Nothing need listen on the port yet. */
  async create(port: number, options: PreviewOptions = {}): Promise<Preview> {
    return this.#transport.json({ method: "POST", path: this.#path, body: { ...options, port } });
  }

  /** Lists the links that still work, without their tokens. */
  async list(): Promise<Preview[]> {
    return this.#transport.json({ method: "GET", path: this.#path });
  }

  /** Takes back the link with an id or, given a port, every link to it. */
  async revoke(link: string | number): Promise<void> {
    await this.#transport.bytes({ method: "DELETE", path: [...this.#path, String(link)] });
  }
}

/** What a sandbox may reach. */
export class EgressRules {
  readonly #transport: Transport;
  readonly #path: string[];

  /** @internal */
  constructor(transport: Transport, sandbox: string) {
    this.#transport = transport;
    this.#path = ["sandboxes", sandbox, "egress"];
  }

  /** Returns its rules, and what it has been kept from. */
  async get(): Promise<Egress> {
    return this.#transport.json({ method: "GET", path: this.#path });
  }

  /** Returns the gate's decisions, oldest first. */
  async log(): Promise<EgressLog> {
    return this.#transport.json({ method: "GET", path: [...this.#path, "log"] });
  }

  /** Adds rules, such as "example.com" or "@npm", which hold at once. */
  async allow(...rules: string[]): Promise<Egress> {
    return this.#transport.json({ method: "POST", path: [...this.#path, "allow"], body: { rules } });
  }

  /** Takes rules away, and ends the connections that no other allows. */
  async revoke(...rules: string[]): Promise<Egress> {
    return this.#transport.json({ method: "POST", path: [...this.#path, "revoke"], body: { rules } });
  }
}
