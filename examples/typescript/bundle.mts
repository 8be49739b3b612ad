// Brings work back from a sandbox that has no repository on the daemon's host to save to.

import { writeFile } from "node:fs/promises";
import { Paddock } from "paddock-sandbox";

const paddock = new Paddock();
const box = await paddock.create({ setup: ["git init"] });
await box.files.write("answer.txt", "42\n");

const { branch } = await box.remove();
await writeFile("work.bundle", paddock.remains.bundle(box.id));
await paddock.remains.remove(box.id);
console.log(`git fetch work.bundle ${branch}`);
