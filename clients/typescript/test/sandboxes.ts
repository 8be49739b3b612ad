import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { rename } from "node:fs/promises";
import { test } from "node:test";
import { all, cheap, direct, env, fails, paddock } from "./rig.js";

function git(args: string[], input?: Uint8Array): string {
  return execFileSync("git", args, { cwd: env("TEST_REPO"), encoding: "utf8", ...(input && { input }) });
}

test("a sandbox's life", async () => {
  await using box = await paddock.create({
    name: "life", boundary: "gvisor", env: { GREETING: "hi" }, memory_bytes: 1 << 30, lifetime_seconds: 600, on_idle: "pause",
    mounts: [{ source: env("TEST_REPO"), target: "/data" }], setup: ["echo $GREETING >set-up"], template: undefined,
  });
  assert.deepEqual([box.info.isolation, box.info.limits.memory_bytes, box.info.on_idle], ["own_kernel", 1 << 30, "pause"]);
  assert.equal((await box.exec("cat set-up /data/a.txt")).stdout, "hi\none\n");
  assert.equal((await paddock.get("life")).id, box.id);
  assert((await box.metrics()).memory_bytes > 0);
  assert.equal((await box.extend(60)).lifetime_seconds, 660);
  assert.equal((await box.pause()).state, "paused");
  assert.equal((await box.resume()).state, "running");
  await (await paddock.get(box.id)).stop();
  assert.deepEqual([box.info.state, (await box.refresh()).state, box.info.state], ["running", "stopped", "stopped"]);
  await fails("not_running", () => box.exec("true"));
  assert.equal((await box.start({ no_hooks: true })).state, "running");
});

test("forks and snapshots have its files", async () => {
  await using box = await paddock.create(cheap);
  await box.files.write("note", "kept");
  const children = await box.fork({ count: 2, name: "child", files_only: true });
  assert.deepEqual(children.map((child) => [child.name, child.info.parent]), [["child-1", box.id], ["child-2", box.id]]);
  assert.equal((await box.snapshot("ready", { files_only: true })).kind, "snapshot");
  for (const copy of [...children, await paddock.create({ ...cheap, template: "ready" })]) {
    assert.equal(await copy.files.readText("note"), "kept");
    assert.equal((await copy.remove({ discard: true })).remains, undefined);
  }
  await paddock.templates.remove("ready");
  assert.deepEqual((await paddock.templates.list()).map((template) => template.name), ["base"]);
});

test("a list goes through its pages", async () => {
  const metadata = { "te&am": "a=b, c+d é", test: "pages" };
  await using first = await paddock.create({ ...cheap, metadata });
  await using other = await paddock.create({ ...cheap, metadata: { test: "pages" } });
  await using last = await paddock.create({ ...cheap, metadata });
  assert.deepEqual((await all(paddock.list({ metadata, page_size: 1 }))).map((box) => box.id), [first.id, last.id]);
  await other.stop();
  assert.deepEqual((await all(paddock.list({ state: "stopped" }))).map((box) => box.id), [other.id]);
});

test("an idempotency key returns the same sandbox", async () => {
  await using box = await paddock.create({ ...cheap, idempotency_key: "job 7" });
  await using again = await paddock.create({ ...cheap, idempotency_key: "job 7" });
  assert.equal(again.id, box.id);
  await fails("invalid", () => paddock.create({ ...cheap, name: "other", idempotency_key: "job 7" }));
  await fails("invalid", () => paddock.create({ idempotency_key: "a\r\nb: c" }), /idempotency_key/);
});

test("work comes back, also when the block throws", async () => {
  await assert.rejects(async () => {
    await using box = await paddock.create({ ...cheap, name: "work", repo: env("TEST_REPO") });
    assert.equal(await box.diff(), "");
    await box.exec("git mv a.txt b.txt; printf '\\0\\377' >binary; printf 'caf\\351\\n' >latin; echo ignored >out.log");
    assert.deepEqual((await box.changes()).files[0], { kind: "renamed", from: "a.txt", path: "b.txt" });
    assert.match(await box.diff(), /\+caf\uFFFD/);
    const saved = await box.save();
    git(["apply", "--cached"], await box.patch());
    assert.equal(git(["write-tree"]), git(["rev-parse", `${saved.branch}^{tree}`]));
    await box.files.write("late", "after the save");
    throw new Error("thrown");
  }, /thrown/);
  await fails("not_found", () => paddock.get("work"));
  assert.equal(git(["show", "paddock/work:late"]), "after the save");
  assert((await paddock.remains.list()).some((remains) => remains.name === "work"));
  assert(Buffer.concat(await all(paddock.remains.archive("work"))).includes("out.log"));
  await fails("not_found", () => all(paddock.remains.bundle("work")), /no bundle/);
  await paddock.remains.remove("work");
  await fails("not_found", () => all(paddock.remains.archive("work")));
});

test("a clean-up that cannot save says so, and keeps the sandbox", async () => {
  const box = await paddock.create({ ...cheap, repo: env("TEST_REPO") });
  await box.files.write("new", "work");
  await rename(env("TEST_REPO"), `${env("TEST_REPO")}.away`);
  await fails("unsaved", () => box[Symbol.asyncDispose]()).finally(() => rename(`${env("TEST_REPO")}.away`, env("TEST_REPO")));
  await box.remove({ discard: true });
});

test("an id stays one segment", async () => {
  await using box = await paddock.create(cheap);
  for (const id of ["", ".", "..", `${box.id}/metrics`, `${box.id}?`, `${box.id}#`, `x/../${box.id}`, "%", "é \n"]) {
    assert.doesNotMatch((await fails("not_found", () => paddock.get(id))).message, /no route/);
  }
  await fails("invalid", () => paddock.get("\uD800"), /surrogate/);
});

test("an option that is wrong is refused by name", async () => {
  await using box = await direct.create(cheap);
  // @ts-expect-error There is no such field.
  const error = await fails("invalid", () => direct.create({ ttlSeconds: 5 }));
  assert.deepEqual([error.name, error.status, error.field], ["PaddockError", 422, "ttlSeconds"]);
  // @ts-expect-error It is a number.
  assert.equal((await fails("invalid", () => box.exec("true", { timeout_seconds: "5" }))).field, "timeout_seconds");
  // @ts-expect-error There is no such parameter.
  await fails("invalid", () => box.remove({ force: true }), /force/);
  // @ts-expect-error It takes bytes.
  await fails("invalid", () => box.files.write("file", {}), /content/);
  await fails("invalid", () => box.exec("true", { timeout_seconds: NaN }), /timeout_seconds/);
});
