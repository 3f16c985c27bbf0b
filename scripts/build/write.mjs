// Writes the code as ES modules, and the export paths again in dist/cjs/ as CommonJS for loaders that cannot require those, such as
// Jest's. It goes file by file, because esbuild shares chunks only between ES modules.
import { mkdirSync, writeFileSync } from "node:fs";
import { dirname, join, relative } from "node:path";
import { transform } from "esbuild";

const COMMONJS = { platform: "node", target: "node20.19", format: "cjs" };

export function write(path, text) {
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, text);
}

/** `names` are the export paths. What only the command loads needs no CommonJS. */
export async function writeCode({ outputFiles, metafile }, names) {
  const exported = new Set(names.map((name) => `dist/${name}.js`));
  for (const name of exported)
    for (const { path, external } of metafile.outputs[name].imports) if (!external) exported.add(path);
  for (const { path, text } of outputFiles) {
    const name = relative("dist", path);
    write(path, text);
    if (!exported.has(`dist/${name}`)) continue;
    // Jest has no import() without a flag, so chunks are required. A user's module must still be imported.
    const loadsChunks = metafile.outputs[`dist/${name}`].imports.some(({ kind }) => kind === "dynamic-import");
    const supported = { "dynamic-import": !loadsChunks };
    write(join("dist/cjs", name), (await transform(text, { ...COMMONJS, supported })).code);
  }
  write("dist/cjs/package.json", '{ "type": "commonjs", "sideEffects": false }\n');
}
