import { createPrivateKey, createPublicKey, generateKeyPairSync, sign } from "node:crypto";
import * as z from "zod";
import { lockDirectory } from "../storage/directory-lock.ts";
import { StoredFile } from "../storage/files.ts";
import type { StateDirectory } from "../storage/state-directory.ts";
import type { ConnectParams } from "../wire/connect.ts";
import { type Challenge, deviceIdOf, signedText } from "../wire/device-proof.ts";

const schema = z.object({ privateKey: z.string(), tokens: z.record(z.string(), z.string()) });
const LOCK_TRIES = 100;

type Content = z.infer<typeof schema>;

/** This machine as a device: its key, and the token that each gateway has issued to it. */
export class DeviceIdentity {
  readonly #state: StateDirectory;
  readonly #file: StoredFile<Content>;

  constructor(state: StateDirectory) {
    this.#state = state;
    this.#file = new StoredFile(state.file("identity.json"), 1, schema);
  }

  tokenFor(url: URL): string | undefined {
    return this.#file.read()?.tokens[url.href];
  }

  async keepToken(url: URL, token: string | undefined): Promise<void> {
    if (token === this.tokenFor(url)) return;
    await this.#change(({ privateKey, tokens: { [url.href]: _old, ...others } }) => ({
      privateKey,
      tokens: token === undefined ? others : { ...others, [url.href]: token },
    }));
  }

  async prove(params: ConnectParams, { nonce, ts }: Challenge): Promise<ConnectParams["device"]> {
    const key = createPrivateKey((this.#file.read() ?? (await this.#change((content) => content))).privateKey);
    const publicKey = createPublicKey(key).export({ format: "jwk" }).x ?? "";
    const claim = { id: deviceIdOf(Buffer.from(publicKey, "base64url")), signedAt: ts, nonce };
    return {
      ...claim,
      publicKey,
      signature: sign(null, Buffer.from(signedText("v3", params, claim)), key).toString("base64url"),
    };
  }

  /** An editor may start several translators at once, and they must end up with one key. */
  async #change(edit: (content: Content) => Content): Promise<Content> {
    this.#state.create();
    const release = await lockDirectory(this.#state.path, "identity", LOCK_TRIES);
    if (!release) throw new Error(`another process is writing ${this.#file.path}`);
    try {
      const newKey = () =>
        generateKeyPairSync("ed25519").privateKey.export({ format: "pem", type: "pkcs8" }).toString();
      const content = edit(this.#file.read() ?? { privateKey: newKey(), tokens: {} });
      this.#file.writeSync(content);
      return content;
    } finally {
      release();
    }
  }
}
