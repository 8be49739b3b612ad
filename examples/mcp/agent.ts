// Plays a coding agent over MCP, with a search in place of a model. It runs a repository's Python tests in a
// sandbox, finds the function that a failing one calls, and swaps its operators in turn until the tests pass.
//
//   node agent.js REPOSITORY
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { CallToolResultSchema } from "@modelcontextprotocol/sdk/types.js";

const sandbox = "fix-tests";
const opposites: Record<string, string> = { "+": "-", "-": "+", "*": "//", "//": "*", "<": "<=", "<=": "<", ">": ">=", ">=": ">" };
const client = new Client({ name: "example-agent", version: "1.0.0" });

async function call(name: string, args: Record<string, string | number>): Promise<string> {
  console.log(`> ${name} ${JSON.stringify(args)}`);
  const result = CallToolResultSchema.parse(await client.callTool({ name, arguments: args }));
  const text = result.content.map((part) => (part.type === "text" ? part.text : "")).join("");
  if (result.isError) throw new Error(text);
  return text;
}

async function test(): Promise<{ passed: boolean; output: string }> {
  const output = await call("run", { sandbox, command: "python3 -B -m unittest" });
  return { passed: output.startsWith("exit code: 0"), output };
}

/** Finds the function that the first failing assertion calls, and returns its file and its lines. */
async function locate(failure: string): Promise<{ path: string; lines: string[] }> {
  const name = /self\.assert\w+\((\w+)\(/.exec(failure)?.[1];
  if (!name) throw new Error(`no failing assertion calls a function:\n${failure}`);
  const [, path, line] = /^(.+\.py):(\d+):/m.exec(await call("run", { sandbox, command: `git grep -n 'def ${name}('` })) ?? [];
  if (!path) throw new Error(`${name} is not defined in this repository`);
  const numbered = await call("read_file", { sandbox, path, offset: Number(line), limit: 50 });
  const lines = numbered.split("\n").map((text) => text.replace(/^\d+\t/, ""));
  const end = lines.findIndex((text, i) => i > 0 && /^\S/.test(text));
  return { path, lines: end < 0 ? lines : lines.slice(0, end) };
}

async function repair(failure: string): Promise<void> {
  const { path, lines } = await locate(failure);
  const original = lines.join("\n");
  for (const operator of original.matchAll(/(?<= )(\+|-|\*|\/\/|[<>]=?)(?= )/g)) {
    const guess = original.slice(0, operator.index) + opposites[operator[0]] + original.slice(operator.index + operator[0].length);
    await call("edit_file", { sandbox, path, old_text: original, new_text: guess });
    if ((await test()).passed) return;
    await call("edit_file", { sandbox, path, old_text: guess, new_text: original });
  }
  throw new Error(`no swap of an operator in ${path} makes the tests pass`);
}

// Without env, the SDK would keep PADDOCK_HOME, PADDOCK_URL and PADDOCK_KEY from the server.
const env = Object.fromEntries(Object.entries(process.env).flatMap(([name, value]) => (name.startsWith("PADDOCK_") && value ? [[name, value]] : [])));
await client.connect(new StdioClientTransport({ command: "paddock", args: ["mcp", "--repo", process.argv[2] ?? "."], env }));
try {
  await call("create", { name: sandbox });
  const { passed, output } = await test();
  if (passed) {
    console.log("The tests pass already.");
  } else {
    await repair(output);
    console.log(await call("diff", { sandbox }));
    console.log(await call("save", { sandbox }));
  }
} finally {
  await client.close(); // this removes the sandbox
}
