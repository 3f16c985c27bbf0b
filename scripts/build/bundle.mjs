// Bundles src/ as ES modules. Nothing is minified, so the package can be read, and a stack trace names the source's functions.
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

/**
 * The entry points share chunks, so a process has one copy of each module's state. `external` names the packages that are
 * installed beside ours; all others are bundled.
 */
export function bundle(entryPoints, external) {
  return build({
    entryPoints,
    external,
    outbase: "src",
    outdir: "dist",
    chunkNames: "chunks/[name]-[hash]",
    bundle: true,
    splitting: true,
    format: "esm",
    platform: "node",
    target: "node20.19",
    metafile: true,
    write: false,
    plugins: [inlineForEsbuild, requireBuiltins],
  });
}
