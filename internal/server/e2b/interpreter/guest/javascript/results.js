// Turns a value into the fields of a result.
"use strict";

const { Buffer } = require("node:buffer");
const process = require("node:process");
const util = require("node:util");
const channel = require("./channel.js");

const MAX_BYTES = 16 << 20;
const MAX_TEXT_CHARACTERS = 1 << 20;

/** @type {Record<string, string>} */
const FIELDS = {
  "text/plain": "text",
  "text/html": "html",
  "text/markdown": "markdown",
  "image/svg+xml": "svg",
  "image/png": "png",
  "image/jpeg": "jpeg",
  "application/pdf": "pdf",
  "text/latex": "latex",
  "application/json": "json",
  "application/javascript": "javascript",
};

/** Types that the SDK has no field for keep their names, and it lists them under extra. @param {unknown} bundle */
function fromBundle(bundle) {
  const entries = Object.entries(Object(bundle)).filter(([type]) => type.includes("/"));
  return Object.fromEntries(entries.map(([type, data]) => [FIELDS[type] ?? type, data instanceof Uint8Array ? Buffer.from(data).toString("base64") : data]));
}

/** Keeps what is JSON, smallest first, while it fits. @param {Record<string, unknown>} fields */
function trim(fields) {
  const { text } = fields;
  if (typeof text === "string" && text.length > MAX_TEXT_CHARACTERS) {
    fields.text = `${text.slice(0, MAX_TEXT_CHARACTERS)}\n[${text.length - MAX_TEXT_CHARACTERS} characters dropped]`;
  }
  const encoded = Object.entries(fields).flatMap(([name, value]) => {
    try {
      const json = JSON.stringify(value);
      // On the wire, each character beyond ASCII is an escape of six.
      return [{ name, json, size: name.length + json.length + 5 * json.replace(/[\0-\x7f]+/g, "").length }];
    } catch {
      return [];
    }
  });
  /** @type {Record<string, unknown>} */
  const kept = {};
  let room = MAX_BYTES;
  for (const { name, json, size } of encoded.sort((a, b) => a.size - b.size)) {
    if ((room -= size) >= 0) kept[name] = JSON.parse(json);
    else process.stderr.write(`paddock: ${name} is left out of a result, which may have ${MAX_BYTES >> 20} MiB; write it to a file\n`);
  }
  return kept;
}

/** The SDK's users expect a string's text to be the string, with no quotes. @param {unknown} value */
function represent(value) {
  const text = typeof value === "string" ? value : util.inspect(value, { depth: 4 });
  const own = Object(value)[Symbol.for("Jupyter.display")];
  if (typeof own === "function") return trim({ text, ...fromBundle(own.call(value)) });
  const isPlain = Array.isArray(value) || (typeof value === "object" && value && [Object.prototype, null].includes(Object.getPrototypeOf(value)));
  return trim(isPlain ? { text, json: value } : { text });
}

/** Sends a value as a result. With raw, it is an object of representations by MIME type.
 * @param {unknown} value @param {{raw?: boolean}} [options] */
function display(value, options) {
  channel.sendResult(options?.raw ? trim(fromBundle(value)) : represent(value), false);
}

exports.display = display;
exports.represent = represent;
