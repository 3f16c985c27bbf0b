import { existsSync } from "node:fs";
import { delimiter, dirname } from "node:path";
import { fingerprint } from "../guard/secret.ts";
import { readDocument, type Tree } from "./document.ts";
import { checkTree } from "./schema.ts";
import { type Reader, type SecretName, type Settings, settingsFrom } from "./settings.ts";
import { Sources } from "./sources.ts";
import { type Env, Variables } from "./variables.ts";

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
    const extraRoots = (this.#env.OPENCLAW_INCLUDE_ROOTS ?? "").split(delimiter).filter(Boolean);
    const { parsed, tree } = readDocument(this.path, sources, extraRoots);
    return { parsed, tree, sources, hash: fingerprint([...sources.texts.values()].join("\0")) };
  }

  settingsOf({ tree, sources }: Snapshot): Settings {
    const variables = this.variablesFor(tree, sources);
    return settingsFrom(checkTree(tree, variables), variables, this.#reader, this.#configured);
  }

  variablesFor(tree: Tree, sources = new Sources()): Variables {
    const trustedDirectory = this.#reader.role === "shield" ? dirname(this.path) : this.#stateDirectory;
    return new Variables(tree, this.path, sources, this.#env, trustedDirectory);
  }
}
