// npm's `prepare`, which builds a clone that is installed from git.
import { existsSync, lstatSync, mkdirSync, realpathSync, rmSync } from "node:fs";
import { join } from "node:path";

// With --global, npm installs none of the clone's development dependencies.
await import(existsSync("node_modules/esbuild") ? "./build.mjs" : "./setup.mjs");

// It also links the temporary clone into the global folder, unpacks the package through that link, and deletes the clone.
// So when npm is about to pack the clone, and names it in `npm_package_resolved`, the link gives way to a folder.
const { npm_config_global_prefix: prefix = "", npm_package_resolved: packed, npm_command: command } = process.env;
const installed = join(prefix, "lib/node_modules/gatewarden");
const isLink = lstatSync(installed, { throwIfNoEntry: false })?.isSymbolicLink();
if (command === "install" && packed?.includes("git-clone") && isLink && realpathSync(installed) === process.cwd()) {
  rmSync(installed);
  mkdirSync(installed);
}
