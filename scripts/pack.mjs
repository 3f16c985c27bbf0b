// Hides the `prepare` script while the package is packed. The packed file is built already, and npm warns whoever installs
// one that has such a script.
import { readFileSync, writeFileSync } from "node:fs";

const names = ['"prepare":', '"prepare-a-clone":'];
const [from, to] = process.env.npm_lifecycle_event === "prepack" ? names : names.reverse();
writeFileSync("package.json", readFileSync("package.json", "utf8").replace(from, to));
