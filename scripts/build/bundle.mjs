// Bundles src/ as ES modules. `external` names the packages that are installed beside ours; all others are bundled.
import { isBuiltin } from "node:module";
import { build } from "esbuild";
import { inlineForEsbuild } from "./inline.mjs";

/** Bundled CommonJS packages require Node's modules, and an ES module has no `require`. */
const requireBuiltins = {
  name: "require-builtins",
  setup({ onResolve, onLoad }) {
    onResolve({ filter: /^[a-z]/ }, ({ path, kind }) =>
      kind === "require-call" && isBuiltin(path) ? { path, namespace: "builtin" } : undefined,
    );
    onLoad({ filter: /./, namespace: "builtin" }, ({ path }) => ({
      contents: `module.exports = process.getBuiltinModule("${path}");`,
    }));
  },
};

/** To import ws, Node scans its CommonJS files for exports. That costs 10 ms and 5 MB, which `require` does not. */
const requireWs = {
  name: "require-ws",
  setup({ onResolve, onLoad }) {
    onResolve({ filter: /^ws$/ }, ({ path }) => ({ path, namespace: "required" }));
    onLoad({ filter: /./, namespace: "required" }, () => ({
      contents: `import { createRequire } from "node:module";
        export const { WebSocket, WebSocketServer } = createRequire(import.meta.url)("ws");`,
    }));
  },
};

const SHARED = {
  outbase: "src",
  outdir: "dist",
  bundle: true,
  splitting: true,
  format: "esm",
  platform: "node",
  target: "node20.19",
  metafile: true,
};

/** The export paths share chunks, so a process has one copy of each module's state. */
export function bundleLibrary(entryPoints, external) {
  return build({
    ...SHARED,
    entryPoints,
    external,
    chunkNames: "chunks/[name]-[hash]",
    write: false,
    plugins: [inlineForEsbuild, requireBuiltins],
  });
}

/** The command and the gateway have a copy of their own, so that they can load ws in a way that no bundler could follow. */
export function bundleCommand(entryPoints, external) {
  return build({
    ...SHARED,
    entryPoints,
    external,
    chunkNames: "cli/[name]-[hash]",
    minify: true,
    lineLimit: 200,
    plugins: [inlineForEsbuild, requireBuiltins, requireWs],
  });
}
