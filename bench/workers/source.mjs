// An upstream that only sends: a download, a large reply, or a stream of small events.
import { createServer } from "node:http";
import { WebSocketServer } from "ws";

const DOWNLOAD = Buffer.alloc(20e6, "download ");
const event = (seq) =>
  JSON.stringify({ type: "event", event: "chat", seq, payload: { runId: "run", deltaText: "word ".repeat(seq % 40) } });

const server = createServer((req, res) => res.end(req.url === "/download" ? DOWNLOAD : ""));
new WebSocketServer({ server }).on("connection", (ws) => {
  ws.on("error", () => {}).send('{"type":"event","event":"connect.challenge","payload":{"nonce":"n","ts":1}}');
  ws.on("message", (data) => {
    const { id, method, params } = JSON.parse(data);
    if (method === "download") ws.send(DOWNLOAD);
    for (let seq = 0; method === "events" && seq < params.count; seq++) {
      ws.send(event(seq));
      for (const until = performance.now() + params.gapMs; performance.now() < until; );
    }
    ws.send(JSON.stringify({ type: "res", id, ok: true, payload: {} }));
  });
});
server.listen(0, "127.0.0.1", () => process.send({ port: server.address().port }));
