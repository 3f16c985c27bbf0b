/** Something wrong with the config. `path` names the setting or the file. No message quotes a value. */
export class ConfigError extends Error {
  readonly path: string;
  readonly why: string;

  constructor(path: string, why: string) {
    super(`invalid config: ${path}: ${why}`);
    this.path = path;
    this.why = why;
  }
}
