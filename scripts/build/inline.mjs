// The imports whose text is put into the code, so that the package reads no file of its own at run time.
// The build and vitest share them, and src/inline.d.ts has their types.
import { readdirSync, readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { build } from "esbuild";

const ROOT = fileURLToPath(new URL("../..", import.meta.url));
const PAGE = `${ROOT}src/gateway/operator/page`;
const INLINED = /^inline:|\.lua$/;

const read = (path) => readFileSync(path, "utf8");

export function bundlePage() {
  return build({
    absWorkingDir: ROOT,
    entryPoints: [`${PAGE}/app`],
    bundle: true,
    format: "esm",
    target: "es2022",
    write: false,
    metafile: true,
  });
}

const GENERATED = {
  "inline:version": () => JSON.parse(read(`${ROOT}package.json`)).version,
  "inline:deploy": () =>
    Object.fromEntries(readdirSync(`${ROOT}deploy`).map((name) => [name, read(`${ROOT}deploy/${name}`)])),
  "inline:page": async () => ({
    html: read(`${PAGE}/index.html`),
    style: read(`${PAGE}/style.css`),
    icon: read(`${PAGE}/icon.svg`),
    script: (await bundlePage()).outputFiles[0].text,
  }),
};

async function moduleFor(id) {
  return `export default ${JSON.stringify(id in GENERATED ? await GENERATED[id]() : read(id))};`;
}

export const inlineForEsbuild = {
  name: "inline",
  setup({ onResolve, onLoad }) {
    onResolve({ filter: /^inline:/ }, ({ path }) => ({ path, namespace: "generated" }));
    onLoad({ filter: INLINED }, async ({ path }) => ({ contents: await moduleFor(path) }));
  },
};

export const inlineForVite = {
  name: "inline",
  resolveId: (id) => (id in GENERATED ? id : undefined),
  load: (id) => (INLINED.test(id) ? moduleFor(id) : undefined),
};
