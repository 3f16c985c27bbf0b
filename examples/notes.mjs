// A module with a method, a write, an event and a webhook receiver:
//   gatewarden serve --module examples/notes.mjs

/** @type {import("gatewarden/gateway").GatewayModule} */
export default function notes(host) {
  const kept = [];
  const announce = host.event("notes.added");

  function add(text, from) {
    if (typeof text !== "string" || text === "") throw host.error("text required");
    const note = { text, from };
    if (kept.push(note) > 1000) kept.shift();
    announce(note);
    return note;
  }

  host.method("notes.list", { scope: "operator.read" }, () => ({ notes: kept }));

  // A write: each caller may call it 30 times a minute.
  host.method("notes.add", { scope: "operator.write", write: true }, (params, caller) =>
    add(params?.text, caller.address),
  );

  // POST /hooks/note, with the hook token.
  host.webhook("note", (body, { address }) => add(body?.text, address));
}
