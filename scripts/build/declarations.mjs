// Checks the types, and writes the declarations that the entry points need.
import { execFileSync } from "node:child_process";
import { cpSync, readFileSync, rmSync } from "node:fs";
import { dirname, join, relative } from "node:path";
import { write } from "./write.mjs";

const ALL = "dist/all-declarations";
const RELATIVE_IMPORT = /(?:from |import ?\(?)"(\.[^"]*)\.ts"/g;

function importsOf(name) {
  const text = readFileSync(join(ALL, `${name}.d.ts`), "utf8");
  return [...text.matchAll(RELATIVE_IMPORT)].map(([, path]) => join(dirname(name), path));
}

/** `names` are paths within src/, without the extension. */
export function writeDeclarations(names) {
  execFileSync(process.execPath, ["node_modules/typescript/bin/tsc", "--outDir", ALL], { stdio: ["ignore", 2, 2] });
  const needed = new Set(names);
  for (const name of needed) for (const imported of importsOf(name)) needed.add(imported);
  for (const name of needed) cpSync(`${ALL}/${name}.d.ts`, `dist/cjs/${name}.d.ts`);
  rmSync(ALL, { recursive: true });
  // An ES module may import the types of CommonJS, so one set serves both.
  for (const name of names)
    write(`dist/${name}.d.ts`, `export * from "./${relative(dirname(name), `cjs/${name}.js`)}";\n`);
}
