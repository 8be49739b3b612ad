import { refuseUnknown } from "./errors.js";
import type { Abortable } from "./sandbox.js";
import { pause, type Transport } from "./transport.js";
import type { Output, ProcessInfo } from "./types.js";

const firstPollMs = 20;
const lastPollMs = 1000;

/** A command that was started, with all its descendants. */
export class Process {
  /** Counts up from 1 in each sandbox. */
  readonly id: number;
  /** As of the last call that described it. */
  info: ProcessInfo;
  readonly #transport: Transport;
  readonly #path: string[];

  /** @internal */
  constructor(transport: Transport, sandbox: string, info: ProcessInfo) {
    this.#transport = transport;
    this.#path = ["sandboxes", sandbox, "processes", String(info.id)];
    this.id = info.id;
    this.info = info;
  }

  /** Returns its state and its recent output. */
  async logs({ signal, ...query }: Abortable & { encoding?: "utf8" | "base64" | undefined } = {}): Promise<Output> {
    const output = await this.#transport.json<Output>({ method: "GET", path: [...this.#path, "output"], query, signal });
    this.info = output.process;
    return output;
  }

  /** Returns its logs once it has exited. Aborting leaves it running. */
  async wait({ signal, ...rest }: Abortable = {}): Promise<Output> {
    refuseUnknown(rest);
    for (let ms = firstPollMs; ; ms = Math.min(2 * ms, lastPollMs)) {
      const output = await this.logs({ signal });
      if (!output.process.running) return output;
      await pause(ms, signal);
    }
  }

  /** Sends a signal, such as "TERM", to its process group. */
  async signal(name: string): Promise<void> {
    await this.#transport.bytes({ method: "POST", path: [...this.#path, "signal"], body: { signal: name } });
  }

  /** Returns once it and all its descendants are gone. */
  async kill(): Promise<void> {
    await this.#transport.bytes({ method: "POST", path: [...this.#path, "kill"] });
  }
}
