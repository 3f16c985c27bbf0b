import { settingIn } from "../../config/document.ts";
import type { Plan, ProxyName } from "./plan.ts";

interface ProxySteps {
  /** From deploy/. */
  readonly files: readonly string[];
  /** What must be so before the commands work. */
  readonly note: (plan: Plan) => string;
  /** `path` gives a written file's path, for a shell. */
  setUp(plan: Plan, path: (name: string) => string): string[];
  /** Points the proxy straight at OpenClaw. */
  wayBack(plan: Plan): string[];
}

const CADDY_SITE = "/etc/caddy/gatewarden.caddy";
const NGINX_SITE = "/etc/nginx/conf.d/gatewarden.conf";
const TUNNEL = "/etc/cloudflared/config.yml";

const repoint = ({ port, openClaw }: Plan, file: string) =>
  `sudo sed -i s/127.0.0.1:${port}/127.0.0.1:${openClaw.settings.port}/ ${file}`;
const onlySite = ({ domain }: Plan) => `${domain} must lead to this machine, and any other site for it must go.`;

/** An OpenClaw that is on the internet through Funnel stays there. */
function tailscaleTo({ openClaw }: Plan, port: number): string {
  const isFunnel = settingIn(openClaw.tree, "gateway.tailscale.mode") === "funnel";
  return `sudo tailscale ${isFunnel ? "funnel" : "serve"} --bg --https=443 http://127.0.0.1:${port}`;
}

export const PROXY_STEPS: Record<ProxyName, ProxySteps> = {
  caddy: {
    files: ["Caddyfile"],
    note: onlySite,
    setUp: (_plan, path) => [
      `sudo install -m 644 ${path("Caddyfile")} ${CADDY_SITE}`,
      `grep -qs gatewarden.caddy /etc/caddy/Caddyfile || printf '\\nimport ${CADDY_SITE}\\n' | sudo tee -a /etc/caddy/Caddyfile`,
      "sudo systemctl reload caddy",
    ],
    wayBack: (plan) => [repoint(plan, CADDY_SITE), "sudo systemctl reload caddy"],
  },
  nginx: {
    files: ["nginx.conf"],
    note: (plan) =>
      `${onlySite(plan)} It needs certbot with its nginx plugin, or your own certificate's paths in nginx.conf.`,
    setUp: ({ domain }, path) => [
      `sudo test -d /etc/letsencrypt/live/${domain} || sudo certbot certonly --nginx -d ${domain}`,
      `sudo install -m 644 ${path("nginx.conf")} ${NGINX_SITE}`,
      "sudo nginx -t && sudo systemctl reload nginx",
    ],
    wayBack: (plan) => [repoint(plan, NGINX_SITE), "sudo systemctl reload nginx"],
  },
  cloudflared: {
    files: ["cloudflared.yml"],
    note: ({ domain, port }) =>
      `${domain} must be in a zone of yours at Cloudflare. If you have a tunnel already, skip these commands, and point it at http://127.0.0.1:${port}.`,
    setUp: ({ domain }, path) => [
      "sudo -H cloudflared tunnel login",
      `sudo install -D -b -m 644 ${path("cloudflared.yml")} ${TUNNEL}`,
      "sudo -H cloudflared tunnel create --credentials-file /etc/cloudflared/gatewarden.json gatewarden",
      `sudo -H cloudflared tunnel route dns gatewarden ${domain}`,
      `sudo cloudflared --config ${TUNNEL} service install`,
    ],
    wayBack: (plan) => [repoint(plan, TUNNEL), "sudo systemctl restart cloudflared"],
  },
  tailscale: {
    files: [],
    note: ({ domain }) => `${domain} must be this machine's name in your tailnet, with HTTPS switched on.`,
    setUp: (plan) => [tailscaleTo(plan, plan.port)],
    wayBack: (plan) => [tailscaleTo(plan, plan.openClaw.settings.port)],
  },
};
