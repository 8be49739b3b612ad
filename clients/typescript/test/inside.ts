import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { after, before, describe, test } from "node:test";
import { Paddock, type ExecEvent, type Sandbox } from "paddock-sandbox";
import { all, direct, env, fails, paddock } from "./rig.js";

describe("inside a sandbox", () => {
  let box: Sandbox;
  before(async () => void (box = await paddock.create()));
  after(() => box.remove({ discard: true }));

  async function ended(id: number | undefined) {
    const found = (await box.processes()).find((process) => process.id === id);
    return (await found?.wait({ signal: AbortSignal.timeout(60_000) }))?.process;
  }

  test("commands", async () => {
    const result = await box.exec("cat; echo $WORD $PWD >&2; exit 3", { stdin: "é", env: { WORD: "in" }, workdir: "/tmp" });
    assert.deepEqual([result.exit_code, result.stdout, result.stderr], [3, "é", "in /tmp\n"]);
    assert.equal((await box.exec(["echo", "$HOME; *"])).stdout, "$HOME; *\n");
    assert.equal((await box.exec(["cat"], { stdin: "AP8=", encoding: "base64" })).stdout, "AP8=");
    assert.equal((await box.exec(["no-such-program"])).exit_code, 127);
    assert.equal((await box.exec("sleep 600", { timeout_seconds: 0.05 })).timed_out, true);
  });

  test("a stream gives output as it comes, and all of it", async () => {
    const events: ExecEvent[] = [];
    for await (const event of box.stream("echo 'data: 1' >&2; until [ -e go ]; do sleep 0.01; done; yes é | head -n 500000; exit 3")) {
      events.push(event);
      if (event.stderr) await box.files.write("go", "");
    }
    assert(events[0]?.process?.running);
    assert.equal(events.map((event) => event.stderr ?? "").join(""), "data: 1\n");
    assert(events.map((event) => event.stdout ?? "").join("") === "é\n".repeat(500000));
    assert.equal(events.at(-1)?.exit?.exit_code, 3);
    await fails("command_not_found", () => all(box.stream(["no-such-program"])));
  });

  test("leaving a stream, or aborting, kills the command", async () => {
    let id: number | undefined;
    for await (const event of box.stream("sleep 600")) {
      id = event.process?.id;
      break;
    }
    assert.equal((await ended(id))?.running, false);

    const local = await new Paddock({ home: env("TEST_HOME") }).get(box.id);
    const reason = new Error("enough");
    for (const through of [box, local]) {
      const streaming = new AbortController();
      await assert.rejects(async () => {
        for await (const event of through.stream("sleep 600", { signal: streaming.signal })) {
          id = event.process?.id;
          streaming.abort(reason);
        }
      }, reason);
      assert.equal((await ended(id))?.running, false);
    }

    const waiting = new AbortController();
    const aborted = assert.rejects(box.exec("touch began; sleep 601", { signal: waiting.signal }), reason);
    await box.exec("until [ -e began ]; do sleep 0.01; done");
    waiting.abort(reason);
    await aborted;
    assert.equal((await ended((await box.processes()).find((process) => process.info.command.includes("601"))?.id))?.running, false);
    await assert.rejects(box.exec("true", { signal: waiting.signal }), reason);
  });

  test("background processes", async () => {
    const trapping = await box.spawn("trap 'echo bye; exit 7' TERM; touch trapped; sleep 600 & wait");
    await box.exec("until [ -e trapped ]; do sleep 0.01; done");
    await assert.rejects(trapping.wait({ signal: AbortSignal.timeout(50) }), { name: "TimeoutError" });
    await trapping.signal("TERM");
    assert.deepEqual([(await trapping.wait()).stdout, trapping.info.exit_code], ["bye\n", 7]);
    assert.equal((await trapping.logs({ encoding: "base64" })).stdout, "YnllCg==");
    const sleeping = await box.spawn(["sleep", "600"], { terminal: { cols: 80, rows: 24 } });
    await sleeping.kill();
    assert.equal((await sleeping.wait()).process.killed, true);
  });

  test("files", async () => {
    const name = "a b+c&d=e?f#g%2F\né";
    const content = randomBytes(300_000);
    assert.equal((await box.files.write(`dir/${name}`, content, { mode: 0o750 })).size_bytes, content.length);
    assert.equal((await box.exec(["ls", "dir"])).stdout, `${name}\n`);
    assert(content.equals(await box.files.read(`dir/${name}`)));
    assert.equal((await box.files.stat(`dir/${name}`)).mode, 0o750);
    await box.files.write("dir/empty", "");
    await box.files.mkdir("dir/sub/deep");
    await fails("conflict", () => box.files.move(`dir/${name}`, "dir/empty"));
    assert.equal(await box.files.readText("dir/empty"), "");
    assert.deepEqual((await all(box.files.list("dir", { page_size: 2 }))).map((file) => file.name), [name, "empty", "sub"]);
    await box.files.move(`dir/${name}`, "dir/empty", { overwrite: true });

    const wary = await new Paddock({ max_bytes: 100_000 }).get(box.id);
    await fails("too_large", () => wary.files.read("dir/empty"), /max_bytes/);
    assert(content.equals(Buffer.concat(await all(wary.files.stream("dir/empty")))));

    await fails("conflict", () => box.files.remove("dir"));
    await box.files.remove("dir", { recursive: true });
    await fails("not_found", () => box.files.read("dir/empty"));
  });

  test("a write that is refused before its end says why", async () => {
    for (const client of [direct, new Paddock({ home: env("TEST_HOME") })]) {
      await fails("refused", async () => (await client.get(box.id)).files.write("/etc/large", new Uint8Array(16 << 20)));
    }
  });

  test("previews", async () => {
    const link = await box.previews.create(8080, { expires_in_seconds: 60 });
    assert.equal(new URL(link.url).searchParams.get("paddock_token"), link.token);
    await box.previews.create(9090, { public: true });
    await box.previews.revoke(link.id);
    assert.deepEqual((await box.previews.list()).map((other) => [other.port, other.public]), [[9090, true]]);
    await box.previews.revoke(9090);
    assert.deepEqual(await box.previews.list(), []);
  });

  test("egress", async () => {
    await box.exec("echo >/dev/tcp/denied.test/80");
    assert.equal((await box.egress.get()).blocked[0]?.host, "denied.test");
    assert.equal((await box.egress.log()).decisions[0]?.allowed, false);
    assert.deepEqual((await box.egress.allow("a.test", "b.test")).allow, ["a.test", "b.test"]);
    assert.deepEqual((await box.egress.revoke("a.test")).allow, ["b.test"]);
    await fails("invalid", () => box.egress.allow("not a rule"));
  });
});
