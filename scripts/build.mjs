// Builds dist/ from src/. Prints to standard error only: a gateway's standard output carries webhooks.
import { chmodSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { bundle } from "./build/bundle.mjs";
import { writeDeclarations } from "./build/declarations.mjs";
import { bundlePage } from "./build/inline.mjs";
import { notices } from "./build/notices.mjs";
import { writeCode } from "./build/write.mjs";

process.chdir(fileURLToPath(new URL("..", import.meta.url)));
const { exports, bin, dependencies } = JSON.parse(readFileSync("package.json", "utf8"));

/** dist/x.js is built from src/x.ts, and its name is x. */
const nameOf = (output) => output.match(/dist\/(.*)\.js$/)[1];
const sourceOf = (name) => `src/${name}.ts`;
const external = Object.keys(dependencies);
const names = Object.values(exports).flatMap(({ "module-sync": path }) => (path ? nameOf(path) : []));

rmSync("dist", { recursive: true, force: true });
writeDeclarations(names);
const [code, page] = await Promise.all([
  bundle([...names, nameOf(bin.gatewarden)].map(sourceOf), external),
  bundlePage(),
]);
await writeCode(code, names);
writeFileSync("dist/THIRD-PARTY-NOTICES.txt", notices([code.metafile, page.metafile]));
chmodSync(bin.gatewarden, 0o755);
