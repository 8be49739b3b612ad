import { Paddock } from "paddock-sandbox";

const paddock = new Paddock();
await using box = await paddock.create({ boundary: "gvisor", ttl_seconds: 300 });
await box.files.write("job.sh", "echo hello from $(whoami)");
const result = await box.exec("sh job.sh", { timeout_seconds: 10 });
console.log(result.exit_code, result.stdout);
