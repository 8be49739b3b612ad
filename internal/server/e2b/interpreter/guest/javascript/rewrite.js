// Turns a cell into scripts, and keeps each line where it was. The cell becomes the body of an async function, so that it
// can await. Its declarations become assignments to global variables, so that they last and may be made again.
"use strict";

/** The fields of ESTree that are used here. Which of them a node has depends on its type.
 * @typedef {{type: string, start: number, end: number, loc: {start: {line: number}}, name: string, value: Node, raw: string,
 *   kind: string, directive?: string, body: Node[], declarations: Node[], id: Node, init: Node | null, left: Node, argument: Node,
 *   properties: Node[], elements: (Node | null)[], expression: Node, declaration: Node | null, source: Node | null,
 *   specifiers: Node[], local: Node, imported: Node, meta?: Node}} Node */

/** @type {{parse(code: string, options: object): Node}} */
const acorn = require(String("internal/deps/acorn/acorn/dist/acorn"));

const HOOK = "__paddock";

class Rewriter {
  /** @param {string} code @param {number} count */
  constructor(code, count) {
    this.code = code;
    this.count = count;
    /** @type {{start: number, end: number, text: string}[]} */
    this.edits = [];
    /** @type {Set<string>} */
    this.names = new Set();
  }

  /** Edits at one place take effect in the order in which they are made. @param {number} start @param {number} end @param {string} text */
  replace(start, end, text) {
    this.edits.push({ start, end, text: text + this.code.slice(start, end).replace(/[^\n]/g, "") });
  }

  /** @param {number} at @param {string} text */
  insert(at, text) {
    this.replace(at, at, text);
  }

  /** Takes the edits so far, and applies them to a part of the code. @param {number} start @param {number} end */
  take(start, end) {
    let text = "";
    for (const edit of this.edits.splice(0).sort((a, b) => a.start - b.start)) {
      text += this.code.slice(start, edit.start) + edit.text;
      start = Math.max(start, edit.end);
    }
    return text + this.code.slice(start, end);
  }

  /** @param {Node | null} pattern */
  declare(pattern) {
    if (pattern?.type === "Identifier") this.names.add(pattern.name);
    else if (pattern?.type === "ObjectPattern") pattern.properties.forEach((p) => this.declare(p.argument ?? p.value));
    else if (pattern?.type === "ArrayPattern") pattern.elements.forEach((element) => this.declare(element));
    else if (pattern) this.declare(pattern.left ?? pattern.argument);
  }

  /** @param {Node} node @param {Node | null} parent is null for a statement of the cell itself @param {boolean} inFunction */
  visit(node, parent, inFunction) {
    if (node.type === "VariableDeclaration" && !inFunction && (node.kind === "var" || (!parent && !node.kind.includes("using")))) {
      return this.variables(node, parent);
    }
    const guarded = node.type === "AwaitExpression" && !inFunction;
    if (guarded) this.insert(node.start + "await".length, ` ${HOOK}.step(${this.count},`);
    if (node.type === "ImportExpression" || node.meta?.name === "import") this.insert(node.start, `${HOOK}.`);
    for (const child of Object.values(node).flat()) {
      if (typeof (/** @type {Node | null} */ (child)?.type) === "string") {
        this.visit(/** @type {Node} */ (child), node, inFunction || /Function|StaticBlock/.test(node.type));
      }
    }
    if (guarded) this.insert(node.end, ")");
  }

  /** @param {Node} node @param {Node | null} parent */
  variables(node, parent) {
    const isLoopVariable = parent?.left === node;
    this.replace(node.start, node.start + node.kind.length, isLoopVariable ? "" : "void(");
    for (const declaration of node.declarations) {
      this.declare(declaration.id);
      this.visit(declaration, node, false);
      if (!declaration.init && node.kind !== "var") this.insert(declaration.end, "=void 0");
    }
    const end = node.declarations[node.declarations.length - 1].end;
    if (!isLoopVariable) this.insert(end, parent?.init === node || end < node.end ? ")" : ");");
  }

  /** @param {Node} node */
  importStatement(node) {
    const source = /** @type {Node} */ (node.source);
    const options = this.code.slice(source.end, node.end).replace(/;$/, "").replace(/^\s*(with|assert)\s*([^]*)/, "{with:$2}").trim();
    const named = node.specifiers.filter((each) => each.type !== "ImportNamespaceSpecifier");
    const keys = named.map((each) => (each.imported ? each.imported.raw ?? `"${each.imported.name}"` : '"default"'));
    const targets = [`{${named.map((each, i) => `${keys[i]}:${each.local.name}`)}}`];
    for (const each of node.specifiers) {
      this.declare(each.local);
      if (!named.includes(each)) targets.push(each.local.name);
    }
    return `void(${targets.join("=")}=await ${HOOK}.from(${source.raw},${options.replace(/\s+/g, " ") || "void 0"},[${keys}]));`;
  }

  /** @param {Node} node @param {boolean} isLast */
  statement(node, isLast) {
    if (node.type === "ImportDeclaration") {
      this.replace(node.start, node.end, this.importStatement(node));
    } else if (node.type === "ClassDeclaration") {
      this.declare(node.id);
      this.insert(node.start, `${node.id.name}=`);
      this.visit(node, null, false);
      this.insert(node.end, ";");
    } else if (node.type === "ExpressionStatement" && isLast) {
      this.insert(node.start, "return(");
      this.visit(node, null, false);
      this.insert(node.end - Number(this.code[node.end - 1] === ";"), ")");
    } else {
      this.visit(node, null, false);
    }
  }
}

/** @param {string} code @param {string} filename */
function parse(code, filename) {
  try {
    return acorn.parse(code, { ecmaVersion: "latest", locations: true, allowAwaitOutsideFunction: true, allowImportExportEverywhere: true });
  } catch (thrown) {
    const { message, loc } = /** @type {Error & {loc?: {line: number, column: number}}} */ (thrown);
    throw loc ? syntaxError(message.replace(/ \(\d+:\d+\)$/, ""), `${filename}:${loc.line}:${loc.column + 1}`) : thrown;
  }
}

/** A cell that is an object would otherwise be read as a block. @param {string} code */
function asExpression(code) {
  if (!code.trimStart().startsWith("{")) return code;
  try {
    parse(`(${code}\n)`, "");
    return `(${code}\n)`;
  } catch {
    return code;
  }
}

/** @param {string} message @param {string} place */
function syntaxError(message, place) {
  return Object.assign(new SyntaxError(message), { stack: `SyntaxError: ${message}\n    at ${place}` });
}

/** Returns the names to declare, and the scripts to run in turn. The last gives a promise of the cell's value.
 * @param {string} code @param {number} count @param {string} filename */
function rewrite(code, count, filename) {
  code = asExpression(code.replace(/^#!/, "//"));
  const statements = parse(code, filename).body.filter((node) => node.type !== "EmptyStatement");
  const strict = statements[0]?.directive === "use strict" ? '"use strict";' : "";
  const rewriter = new Rewriter(code, count);
  const scripts = [];
  let body = "";
  let at = 0;
  for (const outer of statements) {
    // Nothing can import a cell, so an export is a plain declaration.
    const node = outer.type === "ExportNamedDeclaration" || outer.declaration?.id ? outer.declaration : outer;
    if ((outer.source && outer.type !== "ImportDeclaration") || node?.type === "ExportDefaultDeclaration") {
      throw syntaxError("a cell cannot export this; declare a variable", `${filename}:${outer.loc.start.line}:1`);
    }
    if (node?.type === "FunctionDeclaration") { // it is hoisted, as a script of its own
      rewriter.declare(node.id);
      rewriter.visit(node, null, false);
      scripts.push({ text: `${strict}${node.id.name}=${rewriter.take(node.start, node.end)}`, line: node.loc.start.line });
    }
    if (!node || node.type === "FunctionDeclaration") {
      rewriter.replace(outer.start, outer.end, ";");
    } else {
      rewriter.replace(outer.start, node.start, "");
      rewriter.statement(node, outer === statements[statements.length - 1]);
    }
    body += rewriter.take(at, outer.end);
    at = outer.end;
  }
  scripts.push({ text: `(async()=>{${body}${code.slice(at)}\n})()`, line: 1 });
  return { names: [...rewriter.names], scripts };
}

exports.HOOK = HOOK;
exports.rewrite = rewrite;
