import { statSync } from "node:fs";
import { homedir } from "node:os";
import { dirname, join, resolve } from "node:path";
import { parseEnv } from "node:util";
import { isRecord } from "../wire/frames.ts";
import { ConfigError } from "./config-error.ts";
import { childOf, parseText, type Tree } from "./document.ts";
import type { Sources } from "./sources.ts";

export type Env = Readonly<Record<string, string | undefined>>;

export interface SecretRef {
  readonly source: string;
  readonly provider?: string | undefined;
  readonly id: string;
}

const PLACEHOLDER = /\$(\$?)\{([A-Z_][A-Z0-9_]*)\}/g;

/** Fills in what a config leaves to the environment and to secret files. */
export class Variables {
  readonly #env: Env;
  readonly #tree: Tree;
  readonly #configPath: string;
  readonly #sources: Sources;

  /** The process's environment wins, then the `.env` of each directory in turn, then the config's own `env`. */
  constructor(tree: Tree, configPath: string, sources: Sources, env: Env, envDirectories: readonly string[]) {
    const inline = { ...asTree(tree.env), ...asTree(childOf(tree.env, "vars")) };
    const files = envDirectories.map((directory) => readEnvFile(join(directory, ".env"), sources));
    const layers = [env, ...files, inline].reverse().flatMap((layer) => Object.entries(layer));
    this.#env = Object.fromEntries(layers.filter(([, value]) => typeof value === "string" && value !== "")) as Env;
    this.#tree = tree;
    this.#configPath = configPath;
    this.#sources = sources;
  }

  get(name: string): string | undefined {
    return childOf(this.#env, name) as string | undefined;
  }

  /** Replaces each `${NAME}`; `$${NAME}` is the text itself. */
  fill(text: string, setting: string): string {
    return text.replace(PLACEHOLDER, (_all, escaped: string, name: string) =>
      escaped ? `\${${name}}` : this.#require(name, setting),
    );
  }

  secret(given: string | SecretRef, setting: string): string {
    const value = (typeof given === "string" ? this.fill(given, setting) : this.#follow(given, setting)).trim();
    if (value === "") throw new ConfigError(setting, "is empty");
    return value;
  }

  #require(name: string, setting: string): string {
    const value = this.get(name);
    if (value === undefined) throw new ConfigError(setting, `the variable ${name} is not set`);
    return value;
  }

  #follow({ source, provider: name = "default", id }: SecretRef, setting: string): string {
    if (source === "env") return this.#require(id, setting);
    if (source !== "file") throw new ConfigError(setting, 'only the secret sources "env" and "file" are supported');

    const provider = asTree(childOf(childOf(this.#tree.secrets, "providers"), name));
    if (provider.source !== "file" || typeof provider.path !== "string") {
      throw new ConfigError(setting, `secrets.providers.${name} must be a file provider with a path`);
    }
    const written = this.fill(provider.path, `secrets.providers.${name}.path`).replace(/^~(?=$|\/)/, homedir);
    const path = resolve(dirname(this.#configPath), written);
    try {
      const text = this.#sources.read(path);
      const value = provider.mode === "singleValue" ? text : followPointer(parseText(text, path), id);
      if (typeof value !== "string") throw new ConfigError(path, "has no text under that id");
      return value;
    } catch (error) {
      throw error instanceof ConfigError ? new ConfigError(setting, `${error.path}: ${error.why}`) : error;
    }
  }
}

function readEnvFile(path: string, sources: Sources): object {
  // Python projects often have a directory of this name.
  return statSync(path, { throwIfNoEntry: false })?.isDirectory() ? {} : parseEnv(sources.readIfPresent(path) ?? "");
}

function followPointer(root: unknown, pointer: string): unknown {
  const keys = pointer.split("/").slice(1);
  return keys.reduce((parent, key) => childOf(parent, key.replaceAll("~1", "/").replaceAll("~0", "~")), root);
}

function asTree(value: unknown): Tree {
  return isRecord(value) ? value : {};
}
