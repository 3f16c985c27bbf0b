const VARIABLE = /\$\{[a-z_]\w*(:?[-=?+][^}]*)?\}/i;

const WHOLE_TEXTS = [
  // A variable, a command or a template that nothing has filled in.
  /^\$[A-Z_][A-Z0-9_]*$/,
  /^%[A-Z_][A-Z0-9_]*%$/,
  /^(secretref-env|__env__):/,
  /^(\$\(.+\)|\$?\{\{.+\}\}|<[\w -]+>)$/,
  // What a tool prints in place of a secret that it hides.
  /^(__OPENCLAW_REDACTED__|\*{3,}|(xoxb-|xapp-)?REDACTED|\[redacted[\w ]*\])$/i,
  // What JavaScript makes of a missing value.
  /^(undefined|null)$/,
  // The examples that OpenClaw has published, and refuses.
  /^change-me-(now|to-a-long-random-token|to-a-strong-password)$/,
];

/** Whether a text only stands in for a secret. Anyone could guess it, so it must never be accepted as one. */
export function isPlaceholder(text: string): boolean {
  return VARIABLE.test(text) || WHOLE_TEXTS.some((pattern) => pattern.test(text.trim()));
}
