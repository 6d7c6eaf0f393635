// The official TypeScript SDKs as clients: `client.mjs MODULES 1|2 TARGET CALLS` prints the results as JSON.
// TARGET is a URL or a command, and CALLS a list of [tool, arguments], both in JSON.
import { createRequire } from "node:module";

const [modules, major, target, calls] = process.argv.slice(2).map((word, i) => (i ? JSON.parse(word) : word));
const load = createRequire(`${modules}/`);
const sdk =
  major === 1
    ? ["index", "stdio", "streamableHttp"].map((name) => `@modelcontextprotocol/sdk/client/${name}.js`)
    : ["@modelcontextprotocol/client", "@modelcontextprotocol/client/stdio"];
const { Client, StdioClientTransport, StreamableHTTPClientTransport } = Object.assign({}, ...sdk.map(load));

const client = new Client({ name: "test", version: "1" }, major === 1 ? {} : { versionNegotiation: { mode: "auto" } });
await client.connect(
  Array.isArray(target)
    ? new StdioClientTransport({ command: target[0], args: target.slice(1), env: process.env })
    : new StreamableHTTPClientTransport(new URL(target)),
);
await client.listTools();
const results = [];
for (const [name, args] of calls) results.push(await client.callTool({ name, arguments: args }));
console.log(JSON.stringify(results));
await client.close();
