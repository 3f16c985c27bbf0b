import { statSync } from "node:fs";
import { dirname, resolve } from "node:path";
import { parse as parseEnv } from "dotenv";
import { isRecord } from "../common/json.ts";
import { isPlaceholder } from "../guard/placeholder.ts";
import { ConfigError } from "./config-error.ts";
import { childOf, parseText, type Tree } from "./document.ts";
import { type Env, userPath } from "./openclaw-paths.ts";
import type { Sources } from "./sources.ts";

export interface Environment {
  readonly env: Env;
  /** Files of variables. The first to set one wins. */
  readonly trustedFiles: readonly string[];
  /** A shield can leave to its upstream a secret that it cannot read. A gateway would run on another. */
  readonly skipsUnreadable: boolean;
}

export interface SecretRef {
  readonly source: string;
  readonly provider?: string | undefined;
  readonly id: string;
}

const PLACEHOLDER = /\$(\$?)\{([A-Z_][A-Z0-9_]*)\}/g;

const SHORT_VARIABLE = /^\$[A-Z][A-Z0-9_]*$/;
const OPENCLAWS_OWN = /^OPENCLAW_/i;

/** Whether a secret is written as `$NAME`, OpenClaw's short form of `${NAME}`. */
export function isShortVariable(text: string): boolean {
  return SHORT_VARIABLE.test(text.trim());
}

/** Fills in what a config leaves to the environment and to secret files. */
export class Variables {
  /** What has been found and ignored. */
  readonly warnings: string[] = [];
  readonly #env: Env;
  readonly #tree: Tree;
  readonly #configPath: string;
  readonly #sources: Sources;

  /** The environment wins, then `.env` in the working directory, then the trusted files, then the config's `env`. */
  constructor(tree: Tree, configPath: string, sources: Sources, { env, trustedFiles, skipsUnreadable }: Environment) {
    const read = (path: string) => {
      try {
        return readEnvFile(path, sources);
      } catch (error) {
        if (!skipsUnreadable) throw error;
        this.warnings.push(`${path} cannot be read, and is ignored`);
        return {};
      }
    };
    const inline = { ...asTree(tree.env), ...asTree(childOf(tree.env, "vars")) };
    const working = Object.entries(read(resolve(".env")));
    // The working directory may be anyone's project, so it has no say in OpenClaw's own variables.
    const untrusted = Object.fromEntries(working.filter(([name]) => !OPENCLAWS_OWN.test(name)));
    const trusted = trustedFiles.map(read);
    const layers = [inline, ...trusted.reverse(), untrusted, env].flatMap(Object.entries);
    this.#env = Object.fromEntries(layers.filter(([, value]) => typeof value === "string" && value !== "")) as Env;
    for (const [name, value] of working) {
      if (/^OPENCLAW_GATEWAY_\w+$/.test(name) && value !== "" && value !== this.get(name))
        this.warnings.push(`${name} in the working directory's .env is ignored; it belongs in ${trustedFiles[0]}`);
    }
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

  /** The entries of a list that can be filled in and parsed. As in OpenClaw, the others match nothing. */
  list<Entry>(
    texts: readonly string[],
    setting: string,
    parse: (text: string) => Entry | undefined,
    what: string,
  ): Entry[] {
    return texts.flatMap((text, index) => {
      const unset = [...text.matchAll(PLACEHOLDER)].find(([, escaped, name = ""]) => !escaped && !this.get(name));
      const entry = unset ? undefined : parse(this.fill(text, setting));
      const why = unset ? `the variable ${unset[2]} is not set` : `it is not ${what}`;
      if (entry === undefined) this.warnings.push(`${setting}.${index} is ignored: ${why}`);
      return entry === undefined ? [] : [entry];
    });
  }

  secret(given: string | SecretRef, setting: string): string {
    const real = (text: string, where = "") => {
      if (isPlaceholder(text)) throw new ConfigError(setting, `${where}holds a placeholder, not a secret`);
      return text;
    };
    const variable = (name: string) => real(this.#require(name, setting), `the variable ${name} `);

    let value: string;
    if (typeof given !== "string") {
      value = given.source === "env" ? variable(given.id) : real(this.#readSecretFile(given, setting), "its file ");
    } else if (isShortVariable(given)) {
      value = variable(given.trim().slice(1));
    } else if (given.startsWith("$") && this.get(given.slice(1).trim()) !== undefined) {
      throw new ConfigError(setting, "names a variable that is not in capitals, and such a name is not filled in");
    } else {
      // Escapes are left out of the check: they are the one way to say that such text is meant.
      real(given.replace(PLACEHOLDER, (_all, escaped: string, name: string) => (escaped ? name : variable(name))));
      value = this.fill(given, setting);
    }
    if (value.trim() === "") throw new ConfigError(setting, "is empty");
    return value.trim();
  }

  #require(name: string, setting: string): string {
    const value = this.get(name);
    if (value === undefined) throw new ConfigError(setting, `the variable ${name} is not set`);
    return value;
  }

  #readSecretFile({ source, provider: named, id }: SecretRef, setting: string): string {
    if (source !== "file") throw new ConfigError(setting, 'only the secret sources "env" and "file" are supported');

    const name = named ?? String(childOf(childOf(this.#tree.secrets, "defaults"), "file") ?? "default");
    const provider = asTree(childOf(childOf(this.#tree.secrets, "providers"), name));
    if (provider.source !== "file" || typeof provider.path !== "string") {
      throw new ConfigError(setting, `secrets.providers.${name} must be a file provider with a path`);
    }
    const written = userPath(this.fill(provider.path, `secrets.providers.${name}.path`), this.#env) ?? "";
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

function readEnvFile(path: string, sources: Sources): Env {
  // Python projects often have a directory named `.env`.
  if (statSync(path, { throwIfNoEntry: false })?.isDirectory()) return {};
  // OpenClaw's parser. Node's own loses the variable after a line of spaces.
  return parseEnv(sources.readIfPresent(path) ?? "");
}

function followPointer(root: unknown, pointer: string): unknown {
  const keys = pointer.split("/").slice(1);
  return keys.reduce((parent, key) => childOf(parent, key.replaceAll("~1", "/").replaceAll("~0", "~")), root);
}

function asTree(value: unknown): Tree {
  return isRecord(value) ? value : {};
}
