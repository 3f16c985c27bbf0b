// A suite whose program is missing skips itself. Where every program is installed, a skip is a failure.
import { readFileSync } from "node:fs";

const { testResults } = JSON.parse(readFileSync(new URL("../.cache/test-report.json", import.meta.url), "utf8"));
const tests = testResults.flatMap(({ assertionResults }) => assertionResults);
const withStatus = (wanted) => tests.filter(({ status }) => status === wanted);
const skipped = tests.filter(({ status }) => status !== "passed" && status !== "failed");

for (const { fullName } of skipped) console.error(`skipped: ${fullName}`);
console.log(`${withStatus("passed").length} passed, ${withStatus("failed").length} failed, ${skipped.length} skipped`);
process.exitCode = withStatus("passed").length === tests.length ? 0 : 1;
