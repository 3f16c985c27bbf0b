// Imports that scripts/build/inline.mjs turns into constants.

declare module "*.lua" {
  const text: string;
  export default text;
}

declare module "inline:version" {
  const version: string;
  export default version;
}

/** The files of the operator's page, with its script bundled. */
declare module "inline:page" {
  const files: Readonly<Record<"html" | "style" | "icon" | "script", string>>;
  export default files;
}

/** The files of deploy/, by name. */
declare module "inline:deploy" {
  const files: Readonly<Record<string, string>>;
  export default files;
}
