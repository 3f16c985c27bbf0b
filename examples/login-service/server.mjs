import express from "express";
import { createWarden } from "gatewarden/express";
import { connectRedis } from "gatewarden/redis";
import * as users from "./users.mjs";

const { REDIS_URL, ADMIN_TOKEN, PORT = 3000 } = process.env;
const warden = createWarden({
  name: "accounts",
  redis: REDIS_URL ? await connectRedis(REDIS_URL) : undefined,
  trustedProxies: 1, // one proxy in front, which sets X-Forwarded-For
  onRefusal: ({ reason }, _req, res) => res.json({ error: reason }),
});

const password = warden.login({
  name: "password",
  account: (req) => users.normalize(req.body?.email),
  verify: (req) => users.passwordIsRight(req.body?.email, req.body?.password),
});
const code = warden.login({
  name: "code",
  account: (req) => users.emailOfTicket(req.body?.ticket),
  verify: (req) => users.codeIsRight(req.body?.ticket, req.body?.code),
});
const mails = [
  warden.limit("mails by client", { maxRequests: 20, windowMs: 3_600_000 }),
  warden.limit("mails", { maxRequests: 3, windowMs: 3_600_000, key: (req) => users.normalize(req.body?.email) }),
];
const signed = warden.webhook({ verify: (req) => users.signatureIsRight(req.body, req.get("x-signature")) });
const admin = warden.login({ name: "admin", token: ADMIN_TOKEN });

const app = express();
app.post("/hook", express.raw({ type: "*/*" }), signed, (_req, res) => res.sendStatus(204));
app.use(express.json());
app.post("/login", password, (req, res) => res.json({ ticket: users.sendCode(req.body.email) }));
app.post("/code", code, (req, res) => res.json({ session: users.openSession(req.body.ticket) }));
app.post("/forgot", mails, (req, res) => res.status(202).json(users.sendResetMail(req.body?.email)));
app.post("/admin/unlock", admin, async (req, res) => {
  await (req.body.email ? warden.resetAccount(req.body.email) : warden.reset(req.body.address));
  res.sendStatus(204);
});
app.listen(PORT, "127.0.0.1");
