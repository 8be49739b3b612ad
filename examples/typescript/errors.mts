// Tells one class of error from the others.

import { Paddock, PaddockError } from "paddock-sandbox";

try {
  await new Paddock().create({ boundary: "host" });
} catch (error) {
  if (!(error instanceof PaddockError) || error.code !== "refused") throw error;
  console.log("refused:", error.message); // untrusted code needs a kernel of its own
}
