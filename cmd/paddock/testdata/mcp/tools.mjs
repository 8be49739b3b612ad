// Drives every tool with the MCP SDK, from a checkout. The argument is a server's URL, or else paddock's own arguments.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { get } from "node:http";
import { after, test } from "node:test";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";

const args = process.argv.slice(2);
const limit = 4096; // the server's --max-output
/** Is for what no transport can change, which one of them is enough to show. */
const testOnce = args[0] === "mcp" ? test : () => {};
const host = (script) => execFileSync("sh", ["-ec", script], { encoding: "utf8" }).trim();

async function connect() {
  const client = new Client({ name: "test", version: "1" });
  const transport = args[0] === "mcp"
    ? new StdioClientTransport({ command: "paddock", args, env: process.env })
    : new StreamableHTTPClientTransport(new URL(args[0]), { requestInit: { headers: { Authorization: `Bearer ${process.env.PADDOCK_MCP_TOKEN}` } } });
  const faults = [];
  client.onerror = (error) => faults.push(error.message); // as for a line of output that is not protocol
  await client.connect(transport);
  const raw = (name, given, options) => client.callTool({ name, arguments: given }, undefined, options);
  const text = async (isError, ...call) => {
    const result = await raw(...call);
    assert.equal(result.isError ?? false, isError, result.content[0].text);
    assert.ok(Buffer.byteLength(result.content[0].text) < limit + 4200);
    return result.content[0].text;
  };
  return {
    client, raw, faults,
    ok: (...call) => text(false, ...call),
    fails: async (name, given, why) => assert.match(await text(true, name, given), why),
    close: async () => { await transport.terminateSession?.(); await client.close(); },
  };
}

const { client, raw, ok, fails, close, faults } = await connect();
after(close);
const sandbox = "one";
const run = (command, more, options) => ok("run", { sandbox, command, ...more }, options);
const start = async (command) => Number(/^process: (\d+)/.exec(await run(command, { background: true }))[1]);
const read = (path, more) => ok("read_file", { sandbox, path, ...more });
const hex = (path) => host(`paddock exec ${sandbox} -- od -An -v -tx1 ${path}`).replace(/\s/g, "");
const { tools } = await client.listTools();

/** Follows the offsets that a tool gives, and joins its pages. */
async function pages(name, given, offset) {
  let whole = "";
  for (;;) {
    const page = (await ok(name, { ...given, offset })).replace(/^exit code: 0\n/, "");
    const more = /\[[^\n]*follows?; call [^\n]*offset=(\d+)[^\n]*\]$/.exec(page);
    if (!more) return whole + page;
    whole += page.slice(0, more.index);
    offset = Number(more[1]);
  }
}

test("the tools are those of the manual, with the same arguments", () => {
  const rows = [...readFileSync(process.env.MANUAL, "utf8").split("## Tools")[1].split("\n## ")[0].matchAll(/^\| `(\w+)` \|(.*?)\|/gm)];
  const documented = Object.fromEntries(rows.map((row) => [row[1], [...row[2].matchAll(/`(\w+)`/g)].map((m) => m[1]).sort()]));
  assert.deepEqual(Object.fromEntries(tools.map((t) => [t.name, Object.keys(t.inputSchema.properties).sort()])), documented);
  assert.deepEqual(tools.filter((t) => t.annotations.readOnlyHint).map((t) => t.name), ["diff", "list", "output", "read_file"]);
  assert.match(client.getInstructions(), /paddock\/NAME/);
});

test("create keeps to the settings that the server started with", async () => {
  assert.match(await ok("list"), /has no sandbox/);
  await fails("run", { sandbox, command: "true" }, /no sandbox "one"; make one with create/);
  for (const name of ["trusted", "boundary", "allow", "mounts", "secrets", "repo", "ref", "env", "Name"]) {
    await fails("create", { [name]: "host" }, new RegExp(`no argument "${name}"; it takes name$`));
  }
  await fails("create", { name: "Not Valid" }, /such as not-valid/);
  writeFileSync("paddock.yaml", "version: 1\nenv:\n  WHEN: later\nallow: [later.test]\n");
  const made = await ok("create", { name: sandbox });
  host("git checkout -q paddock.yaml");
  assert.match(made, /^sandbox: one\nboundary: gvisor\nworkdir: \/workspace\ncode: a copy.*\nnetwork: only host.paddock.internal:\d+\n/);
  assert.equal(await run("echo $WHEN $FLAG"), "exit code: 0\nstart given");
  await fails("create", { name: sandbox }, /one/);
});

test("arguments are checked", async () => {
  for (const tool of tools) await fails(tool.name, { sandbox, bogus: 1 }, /has no argument "(bogus|sandbox)"/);
  await fails("preview", { sandbox, port: 80, public: true }, /no argument "public"/);
  await fails("remove", { sandbox, discard: true }, /no argument "discard"/);
  await fails("run", { sandbox }, /needs the argument command/);
  await fails("run", { sandbox, command: ["ls"] }, /command must be a string/);
  await fails("run", { sandbox, command: " " }, /is empty/);
  await fails("run", { sandbox, command: "#".repeat(128 << 10) }, /under 128K/);
  await fails("write_file", { sandbox, path: "", content: "" }, /path is empty/);
  await fails("write_file", { sandbox, path: "~/.npmrc", content: "" }, /^~ is not expanded/);
  await fails("read_file", { sandbox, path: "$HOME/.profile" }, /^\$HOME is not expanded/);
  await fails("write_file", { sandbox, path: "/tmp/x", content: "x".repeat((8 << 20) + 1) }, /over 8M/);
  await fails("run", { sandbox, command: "true", timeout_seconds: 0.5 }, /integer from 1 to 86400/);
  await fails("preview", { sandbox, port: 65536 }, /integer from 1 to 65535/);
  await fails("read_file", { sandbox, path: "x".repeat(100000) }, /path/);
  assert.equal(await run("true", { workdir: null }), "exit code: 0");
  await assert.rejects(raw("allow", {}), /unknown tool/);
});

testOnce("run", async () => {
  assert.equal(await run("echo no >&2; exit 3"), "exit code: 3\nno");
  assert.equal(await run("pwd; id -un; cat", { workdir: "/tmp", user: "root" }), "exit code: 0\n/tmp\nroot");
  assert.equal(await run(String.raw`printf '\033[1;31mré\033[0m \377\0'`), "exit code: 0\nré \\xff\\x00");
  assert.match(await run("no-such-program"), /^exit code: 127\n/);
  await fails("run", { sandbox, command: "true", workdir: "missing" }, /missing/);
  let late = "";
  for (const timeout_seconds of [1, 4, 16]) { // on a busy machine the shell may not have started in time
    if (!late.endsWith("begun")) late = await run("echo begun; sleep 60", { timeout_seconds });
  }
  assert.match(late, /^exit code: 124\n\[it timed out.*\nbegun$/);
});

testOnce("egress is what the user allowed", async () => {
  assert.equal(await run(`curl -sS host.paddock.internal:${process.env.OPEN_PORT}`), "exit code: 0\nreached");
  for (const ending of ["", "| cat"]) {
    const denied = await run(`curl -sSf host.paddock.internal:${process.env.CLOSED_PORT} ${ending}`);
    assert.match(denied, new RegExp(`\\[blocked: host.paddock.internal:${process.env.CLOSED_PORT}\\. Only the user`));
    assert.doesNotMatch(denied, /reached/);
  }
  assert.equal(await run("false"), "exit code: 1");
});

testOnce("long output is cut, and the rest can be read", async () => {
  const [, head, cut, process, offset, tail] = /^exit code: 0\n(.*\n)\[(\d+) bytes are cut here.*process=(\d+) and offset=(\d+)\]\n(.*)$/s.exec(await run("seq 4000"));
  const all = host("seq 4000");
  assert.ok(all.startsWith(head) && all.endsWith("\n" + tail) && head.length + tail.length <= limit);
  assert.equal(head.length + Number(cut) + tail.length, all.length);
  assert.equal(head + (await pages("output", { sandbox, process: Number(process) }, Number(offset))), all);
  await fails("output", { sandbox, process: Number(process), offset: 1e6 }, /past the end of the output, which has 18893 bytes/);

  const flood = /process=(\d+)/.exec(await run("head -c 6000000 /dev/zero; echo end"));
  assert.match(await ok("output", { sandbox, process: Number(flood[1]), offset: 0 }), /bytes before offset \d+ are no longer kept/);
  assert.equal(await ok("output", { sandbox, process: Number(flood[1]), offset: 5999999 }), "exit code: 0\n\\x00end");
});

test("progress is reported, and cancelling kills the command", async () => {
  const abort = new AbortController();
  const onprogress = ({ message }) => message === "working" && abort.abort();
  await assert.rejects(run("setsid sleep 4321 & echo working; wait", {}, { signal: abort.signal, onprogress }), /abort/i);
  assert.equal(await run("while pgrep -fx 'sleep 4321' >/dev/null; do sleep 0.05; done", { timeout_seconds: 30 }), "exit code: 0");
  faults.length = 0; // the SDK counts the answer to a cancelled call as one
});

testOnce("a server in the background, and its preview", async () => {
  const process = await start("python3 -u -m http.server 8000 --bind 127.0.0.1");
  const first = await ok("output", { sandbox, process, until: "Serving HTTP" });
  assert.match(first, /^still running\nServing HTTP/);
  assert.match(await ok("list"), new RegExp(`one: running\n  process ${process}: .*http.server`));
  const url = new URL((await ok("preview", { sandbox, port: 8000 })).split("\n")[0]);
  const visit = (headers) => new Promise((resolve, reject) => {
    get({ host: "127.0.0.1", port: url.port, path: "/a.txt", headers: { Host: url.host, ...headers } }, (r) => resolve(r.resume().statusCode)).on("error", reject);
  });
  assert.equal(await visit({}), 401);
  assert.equal(await visit({ "Paddock-Token": url.searchParams.get("paddock_token") }), 200);
  const offset = Number(/offset=(\d+)\]$/.exec(first)[1]);
  assert.match(await ok("output", { sandbox, process, offset, until: "GET /a.txt" }), /^still running\n[^\n]*GET \/a.txt/);
  assert.match(await ok("output", { sandbox, process, offset, until: "Serving HTTP", wait_seconds: 1 }), /until has not appeared/);
  host(`paddock pause ${sandbox}`);
  assert.match(await ok("list"), /one: paused/);
  assert.equal(await ok("kill", { sandbox, process }), `process ${process} has ended`);
  assert.match(await ok("output", { sandbox, process }), /^exit code: 137\n/);
  assert.equal(await ok("output", { sandbox, process: await start("sleep 0.2; echo late; exit 7"), wait_seconds: 30 }), "exit code: 7\nlate");
  await fails("output", { sandbox, process: 9999 }, /9999/);
  await fails("kill", { sandbox, process: 9999 }, /9999/);
});

testOnce("read_file and write_file", async () => {
  assert.equal(await read("a.txt", { offset: 2, limit: 1 }), "2\ttwo\n[more follows; call read_file with offset=3]");
  await fails("read_file", { sandbox, path: "a.txt", offset: 4 }, /which has 3 lines/);
  await fails("read_file", { sandbox, path: "missing" }, /missing/);
  await fails("read_file", { sandbox, path: "/tmp" }, /is a directory/);
  await fails("read_file", { sandbox, path: "/dev/zero" }, /not a regular file/);
  await fails("read_file", { sandbox, path: "/bin/sh" }, /binary file/);
  await fails("read_file", { sandbox, path: `${process.cwd()}/a.txt` }, /no such file/i);
  await fails("write_file", { sandbox, path: "/usr/x", content: "" }, /denied/);
  await fails("write_file", { sandbox, path: "/tmp/x", content: "!", base64: true }, /not base64/);

  const write = (path, content, base64) => ok("write_file", { sandbox, path, content, base64 });
  await write("/tmp/new dir/$(x) 'é'", "");
  assert.equal(await read("/tmp/new dir/$(x) 'é'"), "[the file is empty]");
  const lines = Array.from({ length: 1500 }, (_, i) => `línea ${i}`);
  await write("/tmp/long", lines.join("\n"));
  assert.equal(await pages("read_file", { sandbox, path: "/tmp/long" }, 1), lines.map((line, i) => `${i + 1}\t${line}`).join("\n"));
  await write("/tmp/wide", "x".repeat(200000) + "\r\nnext\r\n");
  assert.match(await read("/tmp/wide"), /^1\tx{2000} \[198000 more bytes.*\]\n2\tnext$/);
  await run("seq 5000 >/tmp/sparse; truncate -s 300M /tmp/sparse");
  assert.match(await read("/tmp/sparse", { limit: 1 }), /^1\t1\n/);
  const gif = Buffer.from("GIF89a\x01\x00\x01\x00\x00\x00\x00;", "latin1").toString("base64");
  await write("/tmp/dot.gif", gif, true);
  assert.deepEqual((await raw("read_file", { sandbox, path: "/tmp/dot.gif" })).content[1], { type: "image", mimeType: "image/gif", data: gif });
  await run("truncate -s 2M /tmp/dot.gif");
  await fails("read_file", { sandbox, path: "/tmp/dot.gif" }, /image of 2M/);
});

testOnce("edit_file", async () => {
  const path = "/tmp/dos";
  await run(String.raw`printf '\357\273\277a\r\nb\r\ncaf\351\r\nb\r\n' >${path}; chmod 751 ${path}`);
  assert.match(await read(path), /^1\ta\n2\tb\n3\tcaf\\xe9\n4\tb\n\[bytes that are not UTF-8/);
  await fails("edit_file", { sandbox, path, old_text: "b", new_text: "c" }, /more than once, at lines 2 and 4/);
  await fails("edit_file", { sandbox, path, old_text: "z", new_text: "c" }, /not in it/);
  await fails("edit_file", { sandbox, path: "/bin/sh", old_text: "ELF", new_text: "c" }, /binary/);
  await fails("edit_file", { sandbox, path: "missing", old_text: "a", new_text: "c" }, /missing/);
  assert.equal(await ok("edit_file", { sandbox, path, old_text: "a\nb", new_text: "x\ny\nb" }), `edited ${path} at line 1`);
  assert.match(await ok("edit_file", { sandbox, path, old_text: "b\n", new_text: "", replace_all: true }), /in 2 places/);
  assert.equal(hex(path), Buffer.from("\xef\xbb\xbfx\r\ny\r\ncaf\xe9\r\n", "latin1").toString("hex"));
  assert.equal(await run(`stat -c %a ${path}`), "exit code: 0\n751");

  await ok("write_file", { sandbox, path, content: "abcdefgh" });
  await Promise.all([..."abcdefgh"].map((letter) => ok("edit_file", { sandbox, path, old_text: letter, new_text: letter.toUpperCase() })));
  assert.equal(await read(path), "1\tABCDEFGH");
});

testOnce("diff and save", async () => {
  assert.equal(await ok("diff", { sandbox }), "nothing has changed");
  assert.match(await ok("save", { sandbox }), /nothing to save/);
  await ok("edit_file", { sandbox, path: "a.txt", old_text: "two", new_text: "2" });
  await run("seq 1000 >numbers");
  assert.equal(await ok("diff", { sandbox, names_only: true }), "modified a.txt\nadded numbers");
  assert.equal(await pages("diff", { sandbox }, 0), host(`paddock diff ${sandbox}`));
  await fails("diff", { sandbox, offset: 1e6 }, /past the end/);
  assert.equal(await ok("save", { sandbox }), `branch: paddock/one\ncommit: ${host("git rev-parse paddock/one")}`);
  assert.equal(host("git show paddock/one:a.txt; git status --short"), "one\n2\nthree");
});

testOnce("fork, the limit on sandboxes, and remove", async () => {
  await fails("fork", { sandbox, count: 3 }, /may have 3 sandboxes/);
  await start("sleep 987");
  assert.match(await ok("fork", { sandbox, name: "try", count: 2 }), /^sandbox: try-1\nsandbox: try-2\ncopied: the files and the running/);
  await fails("create", {}, /may have 3 sandboxes/);
  assert.match(await ok("run", { sandbox: "try-1", command: "pgrep -fx 'sleep 987' && echo child >a.txt" }), /^exit code: 0/);
  assert.match(await ok("remove", { sandbox: "try-1" }), /^removed try-1\nbranch: paddock\/try-1\n/);
  assert.equal(host("git show paddock/try-1:a.txt"), "child");
  assert.match(await read("a.txt"), /^1\tone/);
  await fails("remove", { sandbox: "try-1" }, /no sandbox "try-1"; it has one, try-2/);
  host("paddock stop try-2");
  assert.match(await ok("list"), /try-2: stopped/);
  await fails("run", { sandbox: "try-2", command: "true" }, /Only the user can start/);
  host("paddock rm --discard try-2");
  await fails("run", { sandbox: "try-2", command: "true" }, /has been removed/);
  assert.match(await ok("fork", { sandbox, name: "bare", files_only: true }), /and no processes/);
});

test("a session reaches no sandbox that it did not make, and takes only its own when it goes", async () => {
  const other = await connect();
  await other.ok("create", { name: "two" });
  await other.ok("write_file", { sandbox: "two", path: "unsaved", content: "kept" });
  const values = { string: "a.txt", integer: 1 };
  for (const target of [sandbox, JSON.parse(host(`paddock inspect ${sandbox} --json`)).id]) {
    for (const { name, inputSchema: { required = [], properties } } of tools.filter((t) => t.inputSchema.properties.sandbox)) {
      const given = Object.fromEntries(required.map((key) => [key, values[properties[key].type]]));
      await other.fails(name, { ...given, sandbox: target }, /has no sandbox .*; it has two$/);
    }
  }
  assert.equal(await other.ok("list"), "two: running");
  await other.close();
  host("while paddock inspect two >/dev/null 2>&1; do sleep 0.05; done");
  assert.equal(await run("echo last >unsaved"), "exit code: 0");
  assert.deepEqual(faults.filter((fault) => !/unknown message ID/.test(fault)), []);
});
