const KIB = 1024;
const MIB = 1024 * KIB;

/** What a client may send or hold. Past any of these it is refused quickly, so that other clients do not suffer. */
export const INPUT_LIMITS = {
  frameBytesBeforeAuth: 64 * KIB,
  frameBytes: 25 * MIB,
  /** A frame of nothing but brackets or commas takes twenty times its size to hold. */
  valuesPerFrame: 1_000_000,
  /** Each fragment or chunk is an object, so a frame sent a byte at a time would weigh a hundred times its size. */
  framePiecesBeforeAuth: 64,
  framePieces: 32 * KIB,
  /** Pipelined requests that wait for an earlier answer: on one connection, and on all. */
  queuedRequests: 256,
  queuedRequestsInAll: 4096,
  framesBehindConnect: 15,
  /** Every frame before authentication counts here: pings, pongs, and frames that follow a refusal. */
  framesBeforeAuth: 64,
  unreadOutputBytes: 50 * MIB,
  unauthenticatedMs: 15_000,
  unauthenticatedPerKey: 256,
  unauthenticatedInAll: 8192,
  webhookBodyBytes: 256 * KIB,
  rpcBodyBytes: MIB,
  bodyMs: 30_000,
} as const;
