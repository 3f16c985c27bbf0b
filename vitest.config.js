import { inlineForVite } from "./scripts/build/inline.mjs";

export default {
  plugins: [inlineForVite],
  test: {
    include: ["test/**/*.test.js"],
    setupFiles: ["test/setup.js"],
    testTimeout: 30_000,
    hookTimeout: 120_000,
    expect: { poll: { timeout: 10_000, interval: 10 } },
    reporters: ["verbose", ["json", { outputFile: ".cache/test-report.json" }]],
  },
};
