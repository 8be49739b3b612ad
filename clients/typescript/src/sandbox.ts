/// <reference lib="esnext.disposable" preserve="true" />

import { PaddockError } from "./errors.js";
import { Files } from "./files.js";
import { EgressRules, Previews } from "./network.js";
import { Process } from "./process.js";
import type { Call, Transport } from "./transport.js";
import type * as api from "./types.js";

export interface Abortable {
  /** Ends the call, which then rejects with the signal's reason. */
  signal?: AbortSignal | undefined;
}

/** Shell text, or a program and its arguments, which no shell reads. */
type Command = string | readonly string[];

/** One isolated place to run commands. `await using` removes it, which saves its work. */
export class Sandbox implements AsyncDisposable {
  readonly id: string;
  readonly name: string;
  /** As of the last call that described it. */
  info: api.SandboxInfo;
  readonly files: Files;
  readonly previews: Previews;
  readonly egress: EgressRules;
  readonly #transport: Transport;

  /** @internal */
  constructor(transport: Transport, info: api.SandboxInfo) {
    this.#transport = transport;
    this.id = info.id;
    this.name = info.name;
    this.info = info;
    this.files = new Files(transport, info.id);
    this.previews = new Previews(transport, info.id);
    this.egress = new EgressRules(transport, info.id);
  }

  /** Runs a command to its end. One that fails is not an error: see exit_code. Aborting kills it. */
  async exec(command: Command, { signal, ...options }: api.ExecOptions & Abortable = {}): Promise<api.ExecResult> {
    return this.#transport.json({ ...this.#route("POST", "exec"), body: bodyOf(command, options), signal });
  }

  /** Runs a command, and yields its process, all its output as that comes, and its exit. Leaving the loop early kills it. */
  stream(command: Command, { signal, ...options }: api.ExecOptions & Abortable = {}): AsyncGenerator<api.ExecEvent> {
    const call = { ...this.#route("POST", "exec", "stream"), body: bodyOf(command, options), signal };
    return this.#transport.events<api.ExecEvent>(call, (event) => event.exit !== undefined);
  }

  /** Starts a command in the background, where it outlives this program. */
  async spawn(command: Command, options: api.SpawnOptions = {}): Promise<Process> {
    const info = await this.#transport.json<api.ProcessInfo>({ ...this.#route("POST", "processes"), body: bodyOf(command, options) });
    return new Process(this.#transport, this.id, info);
  }

  /** Lists its running commands and its latest finished ones. */
  async processes(): Promise<Process[]> {
    const all = await this.#transport.json<api.ProcessInfo[]>(this.#route("GET", "processes"));
    return all.map((info) => new Process(this.#transport, this.id, info));
  }

  /** Lists the files that it has changed, committed or not. */
  async changes(): Promise<api.Changes> {
    return this.#transport.json(this.#route("GET", "changes"));
  }

  /** Returns those changes as text to read. */
  async diff(): Promise<string> {
    return (await this.#transport.bytes(this.#route("GET", "diff"))).toString();
  }

  /** Returns those changes exactly, binary files included, for git apply. */
  async patch(): Promise<Uint8Array> {
    return this.#transport.bytes({ ...this.#route("GET", "diff"), query: { binary: true } });
  }

  /** Saves its work to a branch, and leaves it as it is. */
  async save(): Promise<api.Saved> {
    return this.#transport.json(this.#route("POST", "save"));
  }

  /** Describes it anew. */
  async refresh(): Promise<api.SandboxInfo> {
    return this.#update(this.#route("GET"));
  }

  /** Measures it from outside. */
  async metrics(): Promise<api.Metrics> {
    return this.#transport.json(this.#route("GET", "metrics"));
  }

  /** Puts it on the disk until it is next used. `kept` says whether its processes will go on. */
  async pause(): Promise<api.SandboxInfo> {
    return this.#update(this.#route("POST", "pause"));
  }

  /** Wakes it from a pause, as any use does. */
  async resume(): Promise<api.SandboxInfo> {
    return this.#update(this.#route("POST", "resume"));
  }

  /** Ends its processes and keeps its workspace. */
  async stop(): Promise<api.SandboxInfo> {
    return this.#update(this.#route("POST", "stop"));
  }

  /** Brings it back from a stop. With no_hooks, nothing of its devcontainer runs. */
  async start(options: { no_hooks?: boolean | undefined } = {}): Promise<api.SandboxInfo> {
    return this.#update({ ...this.#route("POST", "start"), query: options });
  }

  /** Moves the end of its lifetime later. */
  async extend(seconds: number): Promise<api.SandboxInfo> {
    return this.#update({ ...this.#route("POST", "extend"), body: { seconds } });
  }

  /** Makes copies of it: all of them, or none. */
  async fork({ signal, ...body }: api.ForkOptions & Abortable = {}): Promise<Sandbox[]> {
    const forked = await this.#transport.json<api.Forked>({ ...this.#route("POST", "fork"), body, signal });
    return forked.sandboxes.map((info) => new Sandbox(this.#transport, info));
  }

  /** Makes a template of it, which a create can name. */
  async snapshot(name: string, options: api.SnapshotOptions = {}): Promise<api.Template> {
    return this.#transport.json({ ...this.#route("POST", "snapshot"), body: { ...options, name } });
  }

  /** Saves its work, unless that is discarded, and ends it. If the save fails it is stopped and kept, and the code is `unsaved`. */
  async remove(options: { discard?: boolean | undefined } = {}): Promise<api.Removal> {
    return this.#transport.json({ ...this.#route("DELETE"), query: options, headers: { Prefer: "return=representation" } });
  }

  async [Symbol.asyncDispose](): Promise<void> {
    try {
      await this.remove();
    } catch (error) {
      if (!(error instanceof PaddockError && error.code === "not_found")) throw error;
    }
  }

  #route(method: Call["method"], ...rest: string[]): Call {
    return { method, path: ["sandboxes", this.id, ...rest] };
  }

  async #update(call: Call): Promise<api.SandboxInfo> {
    return (this.info = await this.#transport.json<api.SandboxInfo>(call));
  }
}

function bodyOf(command: Command, options: object): object {
  return typeof command === "string" ? { ...options, cmd: command } : { ...options, argv: command };
}
