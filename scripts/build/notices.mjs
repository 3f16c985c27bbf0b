// The licences of the packages whose code is bundled into ours.
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";

const PACKAGE_DIRECTORY = /^.*node_modules\/(@[^/]+\/)?[^/]+/;
const LEGAL_FILE = /^(licen[cs]e|copying|notice)/i;

function noticeOf(directory) {
  const read = (file) => readFileSync(join(directory, file), "utf8").trim();
  const { name, version, license, author } = JSON.parse(read("package.json"));
  const heading = `${name} ${version}${author ? `, by ${author.name ?? author}` : ""}\nLicence: ${license}`;
  const files = readdirSync(directory).filter((file) => LEGAL_FILE.test(file));
  return [heading, ...files.map(read)].join("\n\n");
}

export function notices(metafiles) {
  const inputs = metafiles.flatMap(({ inputs }) => Object.keys(inputs));
  const directories = new Set(inputs.flatMap((path) => path.match(PACKAGE_DIRECTORY)?.[0] ?? []));
  const parts = ["gatewarden contains code from these packages.", ...[...directories].sort().map(noticeOf)];
  return `${parts.join(`\n\n${"-".repeat(80)}\n\n`)}\n`;
}
