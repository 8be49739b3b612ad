// Mends a failing test in a copy of the repository that it is run in, and saves the fix to a branch there.

import { Paddock } from "paddock-sandbox";

const paddock = new Paddock();
await using box = await paddock.create({ repo: process.cwd(), name: "fix" });

if ((await box.exec(["sh", "test.sh"])).exit_code !== 0) {
  const source = await box.files.readText("add.sh");
  await box.files.write("add.sh", source.replace("$1 - $2", "$1 + $2"));
}
for await (const event of box.stream(["sh", "test.sh"])) {
  process.stdout.write(event.stdout ?? event.stderr ?? "");
  if (event.exit) console.log("the test exits with", event.exit.exit_code);
}
console.log(await box.diff());
console.log("saved to", (await box.save()).branch);
