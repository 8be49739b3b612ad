// Finds something in the sandbox that turns TypeScript into JavaScript. Types are dropped, and never checked.
"use strict";

const { spawnSync } = require("node:child_process");
const fs = require("node:fs");
const Module = require("node:module");
const os = require("node:os");
const path = require("node:path");
const process = require("node:process");

/** @typedef {(code: string) => string} Compiler */
/** @typedef {{version: string, flattenDiagnosticMessageText(text: unknown, newline: string): string,
 *   transpileModule?(code: string, options: object): {outputText: string, diagnostics: {messageText: unknown}[]}}} TypeScript */

/** @returns {Compiler | undefined} */
function fromNode() {
  /** @type {((code: string, options: {mode: string}) => string) | undefined} */
  const strip = Reflect.get(Module, "stripTypeScriptTypes");
  if (!strip) return undefined;
  const { emitWarning } = process;
  try {
    process.emitWarning = () => {}; // the first call warns that it is experimental
    strip("", { mode: "strip" });
  } catch {
    return undefined; // this Node was built without it
  } finally {
    process.emitWarning = emitWarning;
  }
  return (code) => {
    try {
      return strip(code, { mode: "strip" }); // which keeps the lines
    } catch (error) {
      if (Object(error).code !== "ERR_UNSUPPORTED_TYPESCRIPT_SYNTAX") throw error;
    }
    try {
      return strip(code, { mode: "transform" });
    } catch (error) {
      if (Object(error).code !== "ERR_INVALID_ARG_VALUE") throw error; // later versions of Node have no such mode
    }
    const compiler = fromPackage();
    if (compiler) return compiler(code);
    throw new SyntaxError(`Node ${process.versions.node} only strips types, and cannot run an enum, a namespace or a parameter property; run npm install typescript`);
  };
}

/** @returns {Compiler | undefined} */
function fromPackage() {
  const here = Module.createRequire(path.join(process.cwd(), "[cell].cjs"));
  let manifest;
  try {
    manifest = here.resolve("typescript/package.json", { paths: [process.cwd(), path.join(process.execPath, "../../lib"), "/usr/local/lib"] });
  } catch {
    return undefined;
  }
  /** @type {TypeScript} */
  const ts = Module.createRequire(manifest)(here(manifest).exports ? "typescript" : "./");
  const { transpileModule } = ts;
  if (!transpileModule) return (code) => runCompiler(path.join(manifest, "../bin/tsc"), code);
  // An import that this cell does not use may be for a later one.
  const keepImports = parseInt(ts.version) < 5 ? "preserveValueImports" : "verbatimModuleSyntax";
  return (code) => {
    const compilerOptions = { target: "es2022", module: "esnext", [keepImports]: true };
    const { outputText, diagnostics } = transpileModule(code, { compilerOptions, reportDiagnostics: true });
    if (diagnostics.length > 0) throw new SyntaxError(ts.flattenDiagnosticMessageText(diagnostics[0].messageText, "\n"));
    return outputText;
  };
}

/** From version 7 the package is a program, which takes only files. @param {string} tsc @param {string} code */
function runCompiler(tsc, code) {
  const cwd = fs.mkdtempSync(path.join(os.tmpdir(), "cell-"));
  try {
    fs.writeFileSync(path.join(cwd, "cell.ts"), code);
    const compilerOptions = { target: "es2022", module: "preserve", verbatimModuleSyntax: true, noCheck: true, noResolve: true, types: [] };
    fs.writeFileSync(path.join(cwd, "tsconfig.json"), JSON.stringify({ compilerOptions, files: ["cell.ts"] }));
    const done = spawnSync(process.execPath, [tsc, "--pretty", "false"], { cwd, encoding: "utf8", timeout: 60_000 });
    if (done.status !== 0) throw done.error ?? new SyntaxError((done.stdout + done.stderr).trim());
    return fs.readFileSync(path.join(cwd, "cell.js"), "utf8");
  } finally {
    fs.rmSync(cwd, { recursive: true, force: true });
  }
}

/** Ends the kernel if there is none. @returns {Compiler} */
exports.findCompiler = () => {
  const compiler = fromNode() ?? fromPackage();
  if (compiler) return compiler;
  fs.writeSync(2, `Node ${process.versions.node} cannot strip types, and there is no typescript package; use Node 22.13 or later, or run npm install typescript\n`);
  return process.exit(1);
};
