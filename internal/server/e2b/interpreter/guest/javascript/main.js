// The JavaScript kernel: runs cells in Node's own global scope.
"use strict";

const Module = require("node:module");
const path = require("node:path");
const process = require("node:process");
const { setImmediate } = require("node:timers");
const { pathToFileURL } = require("node:url");
const vm = require("node:vm");
const channel = require("./channel.js");
const { describe, remember } = require("./errors.js");
const { display, represent } = require("./results.js");
const { rewrite, HOOK } = require("./rewrite.js");

/** @type {(code: string) => string} */
let toJavaScript = (code) => code;
/** The names that cells have declared. @type {Set<string>} */
const declared = new Set();
/** Gives up on the running cell. @type {(error: Error) => void} */
let abandon = () => {};
/** The number of the running cell, or 0. */
let running = 0;

/** What a rewritten cell calls. */
const hook = {
  /** @type {(specifier: string, options?: object) => Promise<Record<string, unknown>>} */
  import: async () => ({}),
  /** An import statement, unlike the function, fails if a name is missing.
   * @param {string} specifier @param {object | undefined} options @param {string[]} names */
  async from(specifier, options, names) {
    const module = await hook.import(specifier, options);
    const missing = names.find((name) => !(name in module));
    if (missing !== undefined) throw new SyntaxError(`The module '${specifier}' has no export named '${missing}'`);
    return module;
  },
  /** Keeps a cell that was abandoned from going on after an await. @param {number} count @param {unknown} value */
  async step(count, value) {
    try {
      return await value;
    } finally {
      if (count !== running) await new Promise(() => {});
    }
  },
  begin: () => {},
};

/** Has require and import resolve from the working directory, which a cell may have changed. */
function followDirectory() {
  const file = path.join(process.cwd(), "[cell].cjs");
  if (file === Reflect.get(globalThis, "__filename")) return;
  const module = new Module(file);
  Reflect.get(module, "_compile").call(module, "exports.load = (name, options) => import(name, options)", file);
  hook.import = Object.assign(module.exports.load, { meta: { url: pathToFileURL(file).href, filename: file, dirname: process.cwd() } });
  Object.assign(globalThis, { require: Module.createRequire(file), __filename: file, __dirname: process.cwd() });
}

/** @param {Record<string, string | null | undefined>} values @returns what they were */
function setVariables(values) {
  const before = Object.fromEntries(Object.keys(values).map((name) => [name, process.env[name]]));
  for (const [name, value] of Object.entries(values)) {
    if (typeof value === "string") process.env[name] = value;
    else delete process.env[name];
  }
  return before;
}

/** @param {string} source @param {number} count @returns {Promise<unknown>} */
function evaluate(source, count) {
  const filename = `<cell ${count}>`;
  const code = toJavaScript(source);
  remember(filename, code);
  const cell = rewrite(code, count, filename);
  const scripts = cell.scripts.map(({ text, line }) => new vm.Script(text, { filename, lineOffset: line - 1 }));
  for (const name of cell.names.filter((name) => !declared.has(name))) {
    vm.runInThisContext(`let ${name}`, { displayErrors: false });
    declared.add(name);
  }
  try {
    followDirectory();
  } catch {} // it has been deleted, and the cell may be about to leave it
  return new Promise((resolve, reject) => {
    abandon = reject;
    hook.begin = () => {
      channel.send({ type: "started" });
      const values = scripts.map((script) => script.runInThisContext({ displayErrors: false }));
      values[values.length - 1].then(resolve, reject);
    };
    // Until the first await, this is what can end a loop. After it, the handler of SIGINT has to get its turn.
    vm.runInThisContext(`${HOOK}.begin()`, { breakOnSigint: true, displayErrors: false, filename: "<paddock/begin>" });
  });
}

/** @param {import("./channel.js").Request} request */
async function run({ count, code, env, changes }) {
  setVariables(changes);
  const before = setVariables(env);
  let error = null;
  try {
    running = count;
    const value = await evaluate(code, count);
    if (value !== undefined) channel.sendResult(represent(value), true);
  } catch (thrown) {
    error = describe(thrown);
  }
  running = 0;
  // What is already due, such as the report of a promise that nobody awaited, belongs to this cell.
  await new Promise((resolve) => setImmediate(resolve));
  setVariables(before);
  channel.send({ type: "done", count, error });
}

function main() {
  if (process.argv[4] === "typescript") toJavaScript = require("./typescript.js").findCompiler();
  // A child would otherwise be started as another kernel.
  process.execArgv.length = 0;
  process.argv.length = 1;
  // Output must be in the pipe before the result that follows it, and must not pile up in memory.
  for (const stream of [process.stdout, process.stderr]) Reflect.get(stream, "_handle").setBlocking(true);
  Object.defineProperty(globalThis, HOOK, { value: hook });
  Object.assign(globalThis, { display });
  process.on("SIGINT", () => abandon(new Error("interrupted")));
  process.on("uncaughtException", (error) => process.stderr.write(`Uncaught ${describe(error).traceback}`));
  process.on("unhandledRejection", (error) => process.stderr.write(`Uncaught (in promise) ${describe(error).traceback}`));
  channel.receive(run);
  channel.send({ type: "done", count: 0 });
}

main();
