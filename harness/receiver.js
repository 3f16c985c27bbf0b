import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { listen } from "./programs.js";

export const RECEIVER_PATH = "/hooks/a-private-path";

/** A receiver of alerts that answers with its `status`, or never if that is 0. */
export async function startReceiver(status = 204) {
  const posts = [];
  const receiver = { status, posts, texts: () => posts.map(({ body }) => body.text) };
  const server = createServer(async (req, res) => {
    posts.push({ headers: req.headers, body: await json(req), status: receiver.status });
    if (receiver.status) res.writeHead(receiver.status).end();
  });
  return Object.assign(receiver, { url: `http://127.0.0.1:${await listen(server)}${RECEIVER_PATH}` });
}
