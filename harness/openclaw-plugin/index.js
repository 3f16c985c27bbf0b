// A plugin for the real OpenClaw, with one route of each kind that a shield must carry.
import { createHash } from "node:crypto";

const OWN_BEARER = "Bearer the-plugins-own";

async function digestBody(req, res) {
  const body = Buffer.concat(await req.toArray());
  res.end(`${body.length} ${createHash("sha256").update(body).digest("hex")}`);
  return true;
}

function echoBytes(_req, socket) {
  socket.write("HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n\r\n");
  socket.pipe(socket);
  return true;
}

export default {
  id: "routes",
  register(api) {
    api.registerHttpRoute({ path: "/routes/guarded", auth: "gateway", handler: digestBody, handleUpgrade: echoBytes });
    api.registerHttpRoute({
      path: "/routes/own",
      auth: "plugin",
      handler: (req, res) =>
        req.headers.authorization === OWN_BEARER ? digestBody(req, res) : !!res.writeHead(401).end("no"),
      handleUpgrade: echoBytes,
    });
    api.registerHttpRoute({
      path: "/routes/download",
      auth: "plugin",
      handler: (_req, res) => !!res.end(Buffer.alloc(20e6, "download ")),
    });
  },
};
