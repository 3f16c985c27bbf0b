// Builds dist/ from src/. Prints to standard error only: a gateway's standard output carries webhooks.
import { chmodSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { bundleCommand, bundleLibrary } from "./build/bundle.mjs";
import { writeDeclarations } from "./build/declarations.mjs";
import { bundlePage } from "./build/inline.mjs";
import { notices } from "./build/notices.mjs";
import { writeLibrary } from "./build/write.mjs";

process.chdir(fileURLToPath(new URL("..", import.meta.url)));
const { exports, bin, dependencies } = JSON.parse(readFileSync("package.json", "utf8"));

/** dist/x.js is built from src/x.ts, and its name is x. */
const nameOf = (output) => output.match(/dist\/(.*)\.js$/)[1];
const sourceOf = (name) => `src/${name}.ts`;
const GATEWAY = nameOf(exports["./gateway"]["module-sync"]);
const external = Object.keys(dependencies);
const names = Object.values(exports).flatMap(({ "module-sync": path }) => (path ? nameOf(path) : []));

rmSync("dist", { recursive: true, force: true });
writeDeclarations(names);
const [library, command, page] = await Promise.all([
  bundleLibrary(names.map(sourceOf), external),
  bundleCommand([nameOf(bin.gatewarden), GATEWAY].map(sourceOf), external),
  bundlePage(),
]);
await writeLibrary(
  library,
  names.filter((name) => name !== GATEWAY),
);
writeFileSync("dist/THIRD-PARTY-NOTICES.txt", notices([library.metafile, command.metafile, page.metafile]));
chmodSync(bin.gatewarden, 0o755);
