import assert from "node:assert/strict";
import { test } from "node:test";
import { inspect } from "node:util";
import { Paddock } from "paddock-sandbox";
import { all, cheap, env, fails, paddock } from "./rig.js";

function madeWith(variables: Record<string, string>): Paddock {
  const before = { ...process.env };
  Object.assign(process.env, variables);
  try {
    return new Paddock();
  } finally {
    for (const name of Object.keys(variables)) delete process.env[name];
    Object.assign(process.env, before);
  }
}

test("the socket serves its own user, and gets no key from the environment", async () => {
  await using box = await madeWith({ PADDOCK_URL: "", PADDOCK_HOME: env("TEST_HOME") }).create(cheap);
  assert.equal(box.info.project, "local");
  assert.equal((await all(new Paddock({ home: env("TEST_HOME") }).list({ project: "local" }))).length, 1);
  await fails("not_found", () => paddock.get(box.id));
});

test("another user's socket is refused", async (t) => {
  t.mock.method(process as { geteuid(): number }, "geteuid", () => 54321);
  await fails("refused", () => new Paddock({ home: env("TEST_HOME") }).templates.list(), /belongs to user/);
});

test("with no daemon, the error says where it looked and how to start one", async () => {
  const home = env("HOME");
  for (const [variables, dir] of [
    [{ XDG_STATE_HOME: "relative" }, `${home}/.local/state/paddock`],
    [{ XDG_STATE_HOME: home }, `${home}/paddock`],
    [{ XDG_STATE_HOME: home, PADDOCK_HOME: "here" }, `${process.cwd()}/here`],
  ] as const) {
    const error = await fails("unreachable", () => madeWith({ PADDOCK_URL: "", ...variables }).get("box"), /paddock daemon start/);
    assert(error.message.includes(`${dir}/paddock.sock`), error.message);
  }
  await fails("unreachable", () => new Paddock({ url: env("TEST_DEAF_URL") }).get("box"), /--listen/);
});

test("TLS trusts only what it is told to", async () => {
  await fails("unreachable", () => new Paddock({ url: env("TEST_TLS_URL") }).templates.list(), /PADDOCK_CA_FILE/);
  const secure = madeWith({ PADDOCK_URL: env("TEST_TLS_URL"), PADDOCK_CA_FILE: env("TEST_CA_FILE") });
  assert.equal((await secure.templates.list())[0]?.name, "base");
  await fails("invalid", () => new Paddock({ url: env("TEST_TLS_URL"), ca_file: "absent.pem" }), /absent.pem/);
  await fails("invalid", () => new Paddock({ url: env("TEST_TLS_URL"), ca_file: `${env("TEST_REPO")}/a.txt` }), /no certificate/);
});

test("a key may come from a file, and is never shown", async () => {
  const tidied = madeWith({ PADDOCK_URL: ` ${env("PADDOCK_URL")}/\r`, PADDOCK_KEY: `\uFEFF${env("PADDOCK_KEY")}\r\n` });
  assert.equal((await tidied.templates.list())[0]?.name, "base");
  assert(!inspect(tidied, { depth: null, showHidden: true }).includes(env("PADDOCK_KEY")));
  assert.equal((await fails("unauthenticated", () => new Paddock({ key: "pdk_wrong" }).get("box"))).status, 401);
  for (const config of [{ key: "pdk_1\nHeader: 2" }, { url: "localhost:7420" }, { url: "https://pdk_1@localhost" }, { url: "http://localhost?key=pdk_1" }]) {
    assert.doesNotMatch(inspect(await fails("invalid", () => new Paddock(config))), /pdk_1/);
  }
});

test("a setting that is wrong is refused by name", async () => {
  // @ts-expect-error There is no such setting.
  await fails("invalid", () => new Paddock({ apiKey: "pdk_1" }), /apiKey/);
  await fails("invalid", () => new Paddock({ retries: Infinity }), /retries/);
  await fails("invalid", () => new Paddock({ url: env("PADDOCK_URL"), home: env("TEST_HOME") }), /both/);
});
