// Writes the library twice: as ES modules, and in dist/cjs/ as CommonJS for loaders that cannot require those, such as
// Jest's. It goes file by file, because esbuild shares chunks only between ES modules.
import { mkdirSync, writeFileSync } from "node:fs";
import { dirname, join, relative } from "node:path";
import { transform } from "esbuild";

const TARGET = { platform: "node", target: "node20.19" };
// Jest has no import() without a flag.
const COMMONJS = { ...TARGET, format: "cjs", supported: { "dynamic-import": false } };

export function write(path, text) {
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, text);
}

export async function writeLibrary({ outputFiles, metafile }) {
  for (const { path, text } of outputFiles) {
    const name = relative("dist", path);
    // Only the gateway's files hold other packages' code, which is most of their size.
    const isCompact = Object.keys(metafile.outputs[`dist/${name}`].inputs).some((input) => /node_modules/.test(input));
    const style = isCompact ? { minify: true, lineLimit: 200 } : {};
    write(path, isCompact ? (await transform(text, { ...TARGET, ...style, format: "esm" })).code : text);
    write(join("dist/cjs", name), (await transform(text, { ...COMMONJS, ...style })).code);
  }
  write("dist/cjs/package.json", '{ "type": "commonjs", "sideEffects": false }\n');
}
