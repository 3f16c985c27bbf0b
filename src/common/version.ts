import version from "inline:version";

export const VERSION: string = version;
