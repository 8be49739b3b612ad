import { PaddockError } from "./errors.js";
import type { Transport } from "./transport.js";
import type { FileInfo, FilePage } from "./types.js";

/** A sandbox's files, with the rights of its user. A path is absolute, or starts where commands do. */
export class Files {
  readonly #transport: Transport;
  readonly #path: string[];

  /** @internal */
  constructor(transport: Transport, sandbox: string) {
    this.#transport = transport;
    this.#path = ["sandboxes", sandbox, "files"];
  }

  async read(path: string): Promise<Uint8Array> {
    return this.#transport.bytes({ method: "GET", path: this.#path, query: { path } });
  }

  /** Reads a file as UTF-8, and replaces the bytes that are not. */
  async readText(path: string): Promise<string> {
    return (await this.#transport.bytes({ method: "GET", path: this.#path, query: { path } })).toString();
  }

  /** Yields a file of any size in pieces. */
  stream(path: string): AsyncGenerator<Uint8Array> {
    return this.#transport.chunks({ method: "GET", path: this.#path, query: { path } });
  }

  /** Writes a file whole or not at all, and creates the directories above it. A mode is such as 0o755. */
  async write(path: string, content: string | Uint8Array, { mode, ...rest }: { mode?: number | undefined } = {}): Promise<FileInfo> {
    const body = typeof content === "string" ? Buffer.from(content) : content;
    if (!(body instanceof Uint8Array)) {
      throw new PaddockError("invalid", "content is neither text nor bytes; give a string or a Uint8Array", { field: "content" });
    }
    return this.#transport.json({ method: "PUT", path: this.#path, query: { ...rest, path, mode: mode?.toString(8).padStart(3, "0") }, body });
  }

  /** Describes a file, following links. */
  async stat(path: string): Promise<FileInfo> {
    return this.#transport.json({ method: "GET", path: [...this.#path, "stat"], query: { path } });
  }

  /** Yields what a directory holds, in the order of the names. */
  async *list(path = ".", { page_size, ...rest }: { page_size?: number | undefined } = {}): AsyncGenerator<FileInfo> {
    const query = { limit: page_size, ...rest, path };
    for await (const page of this.#transport.pages<FilePage>({ method: "GET", path: [...this.#path, "list"], query })) {
      yield* page.files;
    }
  }

  /** Creates a directory and those above it, unless it is there. */
  async mkdir(path: string): Promise<void> {
    await this.#transport.bytes({ method: "POST", path: [...this.#path, "mkdir"], body: { path } });
  }

  /** Renames a file or directory. Replacing something needs overwrite. */
  async move(from: string, to: string, options: { overwrite?: boolean | undefined } = {}): Promise<void> {
    await this.#transport.bytes({ method: "POST", path: [...this.#path, "move"], body: { ...options, from, to } });
  }

  /** Deletes a file, a link or a directory. One that is not empty needs recursive. */
  async remove(path: string, options: { recursive?: boolean | undefined } = {}): Promise<void> {
    await this.#transport.bytes({ method: "DELETE", path: this.#path, query: { ...options, path } });
  }
}
