// Writes the library twice: as ES modules, and in dist/cjs/ as CommonJS for loaders that cannot require those, such as
// Jest's. It goes file by file, because esbuild shares chunks only between ES modules.
import { mkdirSync, writeFileSync } from "node:fs";
import { dirname, join, relative } from "node:path";
import { transform } from "esbuild";

const COMMONJS = { platform: "node", target: "node20.19", format: "cjs" };

export function write(path, text) {
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, text);
}

/** `names` are the entry points that need ES modules from here. The gateway's come with the command. */
export async function writeLibrary({ outputFiles, metafile }, names) {
  const asModules = new Set(names.map((name) => `dist/${name}.js`));
  for (const name of asModules)
    for (const { path, external } of metafile.outputs[name].imports) if (!external) asModules.add(path);
  for (const { path, text } of outputFiles) {
    const name = relative("dist", path);
    const isLibrary = asModules.has(`dist/${name}`);
    if (isLibrary) write(path, text);
    const style = isLibrary ? {} : { minify: true, lineLimit: 200 };
    // Jest has no import() without a flag, so chunks are required. A user's module must still be imported.
    const loadsChunks = metafile.outputs[`dist/${name}`].imports.some(({ kind }) => kind === "dynamic-import");
    const supported = { "dynamic-import": !loadsChunks };
    write(join("dist/cjs", name), (await transform(text, { ...COMMONJS, ...style, supported })).code);
  }
  write("dist/cjs/package.json", '{ "type": "commonjs", "sideEffects": false }\n');
}
