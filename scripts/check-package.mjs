// Packs a fresh clone of the last commit, installs it from the tarball and from git, and uses it as a stranger would.
// Run it with each Node that is to be checked. It needs the npm registry and redis-server.
import assert from "node:assert/strict";
import { execFileSync, spawnSync } from "node:child_process";
import { cpSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { buildSync } from "esbuild";
import { atEnd, cleanUp, scratch } from "../harness/cleanup.js";
import { CLEAN_ENV, freePort, launchServer, ROOT } from "../harness/programs.js";
import { startRedis } from "../harness/redis.js";

const LARGEST_INSTALL_KB = 7 * 1024;
/** esbuild needs this in an ES module for any CommonJS package that requires Node's modules, as ioredis does. */
const REQUIRE_BANNER = 'import { createRequire } from "node:module"; const require = createRequire(import.meta.url);';

const { exports, devDependencies } = JSON.parse(readFileSync(join(ROOT, "package.json"), "utf8"));
const paths = Object.keys(exports)
  .filter((path) => !path.endsWith(".json"))
  .map((path) => `gatewarden${path.slice(1)}`);
const tools = [
  ...["@types/node", "@types/express", "fastify", "hono"].map((name) => `${name}@${devDependencies[name]}`),
  "jest@30",
  // The last to have node10 resolution as the default for CommonJS.
  "typescript@5",
];
const env = { ...CLEAN_ENV };

function run(cwd, program, ...args) {
  try {
    return execFileSync(program, args, { cwd, env, encoding: "utf8", stdio: "pipe" });
  } catch ({ message, stdout }) {
    throw new Error(`${message}\n${stdout}`);
  }
}

const npmInstall = (app, ...args) => run(app, "npm", "install", "--no-audit", "--no-fund", ...args);
const passed = (what) => console.log(`Node ${process.versions.node}: ${what}`);

function pack() {
  const clone = scratch();
  run(clone, "git", "clone", ROOT, ".");
  const tarball = join(clone, run(clone, "npm", "pack", "--silent").trim());
  assert.equal(run(clone, "git", "status", "--porcelain"), "", "packing leaves the clone as it was");
  run(ROOT, "npx", "publint", "--strict", tarball);
  run(ROOT, "npx", "attw", tarball);
  passed("a fresh clone packs, and passes publint and attw");
  return tarball;
}

function install(source) {
  const app = scratch();
  writeFileSync(join(app, "package.json"), '{"private":true}');
  npmInstall(app, source);
  const kilobytes = Number.parseInt(run(app, "du", "-sk", "node_modules"), 10);
  assert.ok(kilobytes < LARGEST_INSTALL_KB, `the install takes ${kilobytes} KB`);
  passed(`${source.startsWith("git") ? "git" : "the tarball"} installs ${kilobytes} KB`);
  return app;
}

/** Returns what npm warned of. */
function installGlobally(source) {
  const prefix = scratch();
  const { status, stderr } = spawnSync("npm", ["install", "--global", "--prefix", prefix, source], {
    cwd: prefix,
    env,
    encoding: "utf8",
  });
  assert.equal(status, 0, stderr);
  assert.match(run(prefix, join(prefix, "bin/gatewarden"), "--version"), /^\d+\.\d+\.\d+/);
  passed(`${source.startsWith("git") ? "git" : "the tarball"} installs with --global`);
  return stderr;
}

function checkReadable(app) {
  const dist = join(app, "node_modules/gatewarden/dist");
  const modules = readdirSync(dist, { recursive: true }).filter((name) => name.endsWith(".js"));
  const withGuard = modules.filter((name) => /\bGuard = class\b/.test(readFileSync(join(dist, name), "utf8")));
  assert.deepEqual(withGuard.map((name) => name.startsWith("cjs/")).sort(), [false, true]);
  passed("the core is there under its own names, once as ES modules and once as CommonJS");
}

function checkLoading(app) {
  const script = `for (const path of ${JSON.stringify(paths)})
    import(path).then((imported) => assert.deepStrictEqual({ ...require(path) }, { ...imported }));`;
  run(app, process.execPath, "-e", script);
  passed("import and require give the same copy of each path");
}

async function checkCommand(app) {
  const [command, port] = [join(app, "node_modules/.bin/gatewarden"), await freePort()];
  const module = "node_modules/gatewarden/examples/notes.mjs";
  const flags = ["--port", String(port), "--state-dir", "state", "--module", module];
  const gateway = await launchServer(command, ["serve", ...flags], port, { cwd: app });
  try {
    for (const path of ["healthz", "gatewarden/", "gatewarden/page/app.js"])
      assert.equal((await fetch(`http://127.0.0.1:${port}/${path}`)).status, 200);
    assert.match(run(app, command, "status", "--state-dir", "state"), /Locks: none/);
  } finally {
    await gateway.stop("SIGTERM");
  }
  passed("the command serves");
}

function checkBundles(app) {
  const elsewhere = scratch();
  for (const [name, options] of [
    ["app.cjs", { format: "cjs" }],
    ["app.mjs", { format: "esm", banner: { js: REQUIRE_BANNER } }],
  ]) {
    const { warnings } = buildSync({
      entryPoints: [join(app, "bundled-app.js")],
      outfile: join(elsewhere, name),
      bundle: true,
      platform: "node",
      ...options,
    });
    assert.deepEqual(warnings, []);
    run(elsewhere, process.execPath, name);
  }
  passed("an app runs when esbuild has bundled it");
}

function checkJest(app) {
  writeFileSync(join(app, "paths.json"), JSON.stringify(paths));
  cpSync(join(app, "under-jest.cjs"), join(app, "package.test.js"));
  run(app, "npx", "jest");
  passed("it loads under Jest, and follows fake timers");
}

/** Without skipLibCheck, so that a declaration which imports a bundled package fails. */
function checkTypes(app) {
  const all = paths.map((path, index) => `export * as path${index} from "${path}";\n`).join("");
  for (const name of ["all.ts", "all.mts"]) writeFileSync(join(app, name), all);
  cpSync(join(app, "typed-use.ts"), join(app, "typed-use.mts"));
  const flags = ["--strict", "--target", "es2022", "--esModuleInterop", "--types", "node", "--outDir", "out"];
  for (const [compiler, module, extension] of [
    [app, "commonjs", "ts"],
    [app, "node16", "ts"],
    [ROOT, "nodenext", "mts"],
  ]) {
    const tsc = join(compiler, "node_modules/.bin/tsc");
    run(app, tsc, ...flags, "--module", module, `all.${extension}`, `typed-use.${extension}`);
    run(app, process.execPath, `out/all.${extension.replace("ts", "js")}`);
  }
  passed("TypeScript compiles it as commonjs, node16 and nodenext");
}

try {
  const redis = await startRedis();
  atEnd(redis.stop);
  env.REDIS_URL = redis.url;

  const tarball = pack();
  assert.doesNotMatch(installGlobally(tarball), /warn/);
  installGlobally(`git+file://${ROOT}`);
  const app = install(tarball);
  checkReadable(app);
  // No framework is installed yet: an adapter needs its own only for types.
  checkLoading(app);
  await checkCommand(app);
  cpSync(join(ROOT, "test/fixtures/consumer"), app, { recursive: true });
  checkBundles(app);
  npmInstall(app, "--ignore-scripts", ...tools);
  checkJest(app);
  checkTypes(app);

  const fromGit = install(`git+file://${ROOT}`);
  checkLoading(fromGit);
  await checkCommand(fromGit);
} finally {
  await cleanUp();
}
