// The kernel's end of the pipes that service/kernel.py describes.
"use strict";

const fs = require("node:fs");
const net = require("node:net");
const process = require("node:process");
const readline = require("node:readline");
const { setImmediate } = require("node:timers");

/** @typedef {{count: number, code: string, env: Record<string, string>, changes: Record<string, string | null>}} Request */

const [requests, events, acks] = process.argv.slice(1, 4).map(Number);
let serial = 0;

/** @param {object} event */
function send(event) {
  // The first newline ends a line that an interrupt cut short.
  fs.writeFileSync(events, `\n${JSON.stringify(event)}\n`);
}

/** @param {Record<string, unknown>} fields @param {boolean} isMain */
function sendResult(fields, isMain) {
  serial = (serial + 1) % 256;
  send({ ...fields, type: "result", is_main_result: isMain, ack: serial });
  const ack = new Uint8Array(1);
  while (fs.readSync(acks, ack) > 0 && ack[0] !== serial);
}

/** @param {(request: Request) => void} handle */
function receive(handle) {
  const lines = readline.createInterface({ input: new net.Socket({ fd: requests, writable: false }) });
  lines.on("line", (line) => setImmediate(handle, JSON.parse(line)));
  lines.on("close", () => process.exit());
}

exports.send = send;
exports.sendResult = sendResult;
exports.receive = receive;
