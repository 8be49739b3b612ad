import assert from "node:assert/strict";
import { test } from "node:test";
import { Paddock } from "paddock-sandbox";
import { all, cheap, env, fails, faulty, paddock, spoilt } from "./rig.js";

test("a call that had no room is repeated, a bounded number of times", async () => {
  await using box = await faulty("full", 3).create(cheap);
  assert.equal((await (await spoilt(box.id, "full")).exec("echo ran")).stdout, "ran\n");
  await fails("full", () => faulty("full", 9).create(cheap), /^attempt 4$/);
  await fails("full", () => faulty("full", 9, { retries: 0 }).create(cheap), /^attempt 1$/);
  assert.equal((await fails("full", () => faulty("late", 9).create(cheap), /^attempt 1$/)).retry_after_seconds, 61);
});

test("Retry-After is waited for, unless the signal comes first", async () => {
  const began = performance.now();
  const aborted = assert.rejects(faulty("quota", 9).create({ ...cheap, signal: AbortSignal.timeout(200) }), { name: "TimeoutError" });
  await faulty("quota", 1).templates.list();
  assert(performance.now() - began >= 990);
  await aborted;
});

test("a real quota says when to come back", async () => {
  const small = new Paddock({ key: env("TEST_SMALL_KEY"), retries: 0 });
  await using box = await small.create(cheap);
  const error = await fails("quota_exceeded", () => small.create(cheap));
  assert.deepEqual([box.info.project, error.status, error.retry_after_seconds], ["small", 429, 5]);
});

test("when an answer is lost, a create makes one sandbox and a command runs once", async () => {
  const metadata = { test: "lost" };
  await using box = await faulty("lost", 2).create({ ...cheap, metadata });
  assert.equal((await all(paddock.list({ metadata }))).length, 1);
  await fails("unavailable", async () => (await spoilt(box.id, "lost")).exec("echo ran >>count"));
  assert.equal(await (await spoilt(box.id, "lost")).files.readText("count"), "ran\n");
});

test("when a connection that was kept breaks, only a harmless call is sent again", async () => {
  await using box = await paddock.create(cheap);
  assert.equal((await (await spoilt(box.id, "silent")).refresh()).id, box.id);
  await fails("disconnected", async () => (await spoilt(box.id, "silent")).exec("true"));
  await fails("disconnected", () => faulty("silent", 1).get(box.id));
});

test("an answer that is not the daemon's is an error, and no redirect is followed", async () => {
  assert.equal((await fails("internal", () => faulty("redirect", 1).create(cheap), /redirect/)).status, 307);
  await fails("internal", () => faulty("page", 1).get("box"), /Sign in/);
  await fails("internal", () => faulty("gateway", 1).get("box"), /502/);
  assert.equal((await faulty("newer", 1).templates.list())[0]?.name, "base");
});

test("what stops early is never taken for the whole", async () => {
  await using box = await paddock.create(cheap);
  for (const fault of ["short", "cut"]) {
    await fails("disconnected", async () => (await spoilt(box.id, fault)).files.read("file"));
  }
  await fails("disconnected", async () => all((await spoilt(box.id, "unfinished")).stream("true")));
  assert.equal((await fails("not_running", async () => all((await spoilt(box.id, "failed")).stream("true")))).status, 409);
});
