// Describes what a cell threw, with the cell's own lines and none of the kernel's frames.
"use strict";

const util = require("node:util");

const MAX_CHARACTERS = 64 << 10;
const MAX_CAUSES = 8;

/** @type {Map<string, string>} */
const cells = new Map();

/** @param {string} filename @param {string} code */
exports.remember = (filename, code) => void cells.set(filename, code);

/** @param {string} text */
function shorten(text) {
  const half = MAX_CHARACTERS / 2;
  return text.length <= MAX_CHARACTERS ? text : `${text.slice(0, half)}\n[${text.length - 2 * half} characters dropped]\n${text.slice(-half)}`;
}

/** @param {Error} error */
function trace(error) {
  const frames = String(error.stack).split("\n").filter((line) => /^ {4}at /.test(line));
  // What lies beneath the outermost frame of a cell only led up to it.
  const last = frames.findLastIndex((frame) => frame.includes("<cell "));
  const theirs = last < 0 && frames.some((frame) => frame.includes("<paddock/")) ? [] : frames.slice(0, last < 0 ? undefined : last + 1);
  let text = `${error.name}: ${error.message}\n`;
  let previous = "";
  for (const frame of theirs.filter((frame) => !/<paddock\/|\[cell\]\.cjs/.test(frame))) {
    const [, cell, number] = /(<cell \d+>):(\d+):\d+/.exec(frame) ?? [];
    const lines = cells.get(cell)?.split("\n") ?? [];
    const line = lines[Number(number) - 1];
    // The wrapper around a cell is called on the line after its last.
    if (cell && (!line?.trim() || frame === previous)) continue;
    // Rewriting has moved the columns.
    text += cell ? `${frame.replace(/(<cell \d+>:\d+):\d+/, "$1")}\n        ${line.trim().slice(0, 1024)}\n` : `${frame}\n`;
    previous = frame;
  }
  return text;
}

/** @param {unknown} thrown @returns {{name: string, value: string, traceback: string}} */
exports.describe = (thrown) => {
  try {
    if (!(thrown instanceof Error || util.types.isNativeError(thrown))) {
      const value = shorten(typeof thrown === "string" ? thrown : util.inspect(thrown));
      return { name: "Error", value, traceback: `Error: ${value}\n` };
    }
    let traceback = trace(thrown);
    for (let cause = thrown.cause, n = 0; cause instanceof Error && n < MAX_CAUSES; cause = cause.cause, n++) {
      traceback += `Caused by ${trace(cause)}`;
    }
    return { name: shorten(String(thrown.name)), value: shorten(String(thrown.message)), traceback: shorten(traceback) };
  } catch { // its getters may do anything
    return { name: "Error", value: "what was thrown cannot be shown", traceback: "Error: what was thrown cannot be shown\n" };
  }
};
