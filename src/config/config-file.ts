import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { fingerprint } from "../guard/secret.ts";
import { ConfigError } from "./config-error.ts";
import { readDocument, type Tree } from "./document.ts";
import { type Env, envFilesOf, isInOpenClawState, userPath } from "./openclaw-paths.ts";
import { type Reader, type SecretName, type Settings, settingsFrom } from "./settings.ts";
import { Sources } from "./sources.ts";
import { SHIELD_SECTIONS, withoutUnneeded } from "./unused.ts";
import { Variables } from "./variables.ts";

/** The config as it is on disk, whether or not its settings are valid. */
export interface Snapshot {
  /** The main file as written. */
  readonly parsed: Tree;
  /** The same with its includes. Placeholders are not filled in. */
  readonly tree: Tree;
  /** Changes whenever the file or an include does. Keyed, so it cannot be used to test guesses at a secret. */
  readonly hash: string;
  readonly sources: Sources;
}

/** Reads `openclaw.json`, and knows when it needs reading again. */
export class ConfigFile {
  readonly path: string;
  readonly #env: Env;
  readonly #stateDirectory: string;
  readonly #reader: Reader;
  #lastRead = new Sources();
  /** The secrets that the operator has set at any time since start-up. */
  readonly #configured = new Set<SecretName>();

  constructor(path: string, env: Env, stateDirectory: string, reader: Reader) {
    this.path = path;
    this.#env = env;
    this.#stateDirectory = stateDirectory;
    this.#reader = reader;
  }

  get exists(): boolean {
    return existsSync(this.path);
  }

  /** Changes when any file changes that the last `load` read or looked for. */
  get stamp(): string {
    return this.#lastRead.stamp;
  }

  get changedFiles(): string[] {
    return this.#lastRead.changed;
  }

  /** The files that the last `load` used. */
  get files(): string[] {
    return [...this.#lastRead.texts.keys()];
  }

  load(): Settings {
    this.#lastRead = new Sources();
    const settings = this.settingsOf(this.snapshot(this.#lastRead));
    if (settings.auth.secret !== undefined && !settings.auth.isGenerated) this.#configured.add("token");
    if (settings.hooks && !settings.hooks.isGenerated) this.#configured.add("hookToken");
    return settings;
  }

  snapshot(sources = new Sources()): Snapshot {
    const roots = (this.#env.OPENCLAW_INCLUDE_ROOTS ?? "").split(delimiter);
    const extraRoots = roots.flatMap((root) => userPath(root, this.#env) ?? []);
    const { parsed, tree } = readDocument(this.path, sources, extraRoots, this.#isShield ? SHIELD_SECTIONS : undefined);
    return { parsed, tree, sources, hash: fingerprint([...sources.texts.values()].join("\0")) };
  }

  settingsOf({ tree, sources }: Snapshot): Settings {
    const variables = this.variablesFor(tree, sources);
    for (let usable = tree; ; ) {
      try {
        return settingsFrom(usable, variables, this.#reader, this.#configured);
      } catch (error) {
        if (!this.#isShield || !(error instanceof ConfigError)) throw error;
        const rest = withoutUnneeded(usable, error.path);
        if (!rest) throw error;
        variables.warnings.push(`${error.path} is ignored: ${error.why}`);
        usable = rest;
      }
    }
  }

  variablesFor(tree: Tree, sources = new Sources()): Variables {
    const own = this.#isShield ? [] : [join(this.#stateDirectory, ".env")];
    const openClaws = this.#isShield || isInOpenClawState(this.path) ? envFilesOf(this.path, this.#env) : [];
    const environment = { env: this.#env, trustedFiles: [...own, ...openClaws], skipsUnreadable: this.#isShield };
    return new Variables(tree, this.path, sources, environment);
  }

  get #isShield(): boolean {
    return this.#reader.role === "shield";
  }
}
