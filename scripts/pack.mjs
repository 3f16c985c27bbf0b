// With `hide`, it hides the `prepare` script while the package is packed, and without, it puts that back. The packed file
// is built already, and npm warns whoever installs one that has such a script.
import { readFileSync, writeFileSync } from "node:fs";

const names = ['"prepare":', '"prepare-a-clone":'];
const [from, to] = process.argv[2] === "hide" ? names : names.reverse();
const text = readFileSync("package.json", "utf8");
if (text.includes(from)) writeFileSync("package.json", text.replace(from, to));
