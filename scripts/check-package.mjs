// Installs the package outside the checkout, from a tarball and from git, and uses it as a stranger would.
// Run it with each Node that is to be checked. It needs the npm registry, and takes the git route from the last commit.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { copyFileSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { makeDirectory } from "../harness/cleanup.js";
import { freePort, launchServer, ROOT } from "../harness/programs.js";

const { exports, devDependencies } = JSON.parse(readFileSync(join(ROOT, "package.json"), "utf8"));
const paths = Object.keys(exports)
  .filter((path) => !path.endsWith(".json"))
  .map((path) => `gatewarden${path.slice(1)}`);
const forTypes = ["typescript", "@types/node", "@types/express", "fastify", "hono"].map(
  (name) => `${name}@${devDependencies[name]}`,
);
const work = makeDirectory();

function run(cwd, program, ...args) {
  try {
    return execFileSync(program, args, { cwd, encoding: "utf8", stdio: "pipe" });
  } catch ({ message, stdout }) {
    throw new Error(`${message}\n${stdout}`);
  }
}

async function useAsInstalled(source) {
  const app = makeDirectory();
  writeFileSync(join(app, "package.json"), '{"type":"module","private":true}');
  writeFileSync(join(app, "all.ts"), paths.map((path, index) => `export * as path${index} from "${path}";\n`).join(""));
  copyFileSync(join(ROOT, "test/fixtures/typed-use.ts"), join(app, "typed-use.ts"));
  try {
    run(app, "npm", "install", "--no-audit", "--no-fund", source);
    // No framework is installed yet: an adapter needs its own only for types.
    run(app, process.execPath, "--input-type=module", "-e", paths.map((path) => `await import("${path}");`).join(""));

    const [command, port] = [join(app, "node_modules/.bin/gatewarden"), await freePort()];
    const flags = [
      "--port",
      String(port),
      "--state-dir",
      "state",
      "--module",
      "node_modules/gatewarden/examples/notes.mjs",
    ];
    const gateway = await launchServer(command, ["serve", ...flags], port, { cwd: app });
    try {
      for (const path of ["healthz", "gatewarden/", "gatewarden/page/app.js"])
        assert.equal((await fetch(`http://127.0.0.1:${port}/${path}`)).status, 200);
      assert.match(run(app, command, "status", "--state-dir", "state"), /Locks: none/);
    } finally {
      await gateway.stop("SIGTERM");
    }

    run(app, "npm", "install", "--no-audit", "--no-fund", "--ignore-scripts", ...forTypes);
    run(app, "npx", "tsc", "--noEmit", "--strict", "--module", "nodenext", "--types", "node", "all.ts", "typed-use.ts");
    console.log(
      `Node ${process.versions.node}: ${source.startsWith("git") ? "git" : "tarball"} installs, serves and resolves with types`,
    );
  } finally {
    rmSync(app, { recursive: true });
  }
}

try {
  const tarball = join(
    work,
    run(ROOT, "npm", "pack", "--ignore-scripts", "--silent", "--pack-destination", work).trim().split("\n").at(-1),
  );
  run(ROOT, "npx", "publint", "--strict", tarball);
  run(ROOT, "npx", "attw", "--profile", "esm-only", tarball);
  await useAsInstalled(tarball);
  await useAsInstalled(`git+file://${ROOT}`);
} finally {
  rmSync(work, { recursive: true });
}
