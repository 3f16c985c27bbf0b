# Adds the shield to OpenClaw's Docker set-up. Save as docker-compose.override.yml, beside OpenClaw's docker-compose.yml.

services:
  openclaw-gateway:
    # A published port would go around the shield.
    ports: !reset []

  gatewarden:
    image: gatewarden
    pull_policy: never
    environment:
      GATEWARDEN_UPSTREAM: ws://openclaw-gateway:18789
      GATEWARDEN_CONFIG: /home/node/.openclaw/openclaw.json
      GATEWARDEN_BIND: 0.0.0.0
      # A proxy on the host arrives from the network's gateway, not from 127.0.0.1.
      GATEWARDEN_TRUSTED_PROXY: 10.187.88.1
      GATEWARDEN_STRICT: "true"
      OPENCLAW_GATEWAY_TOKEN: ${OPENCLAW_GATEWAY_TOKEN:-}
    ports:
      - 127.0.0.1:18788:18788
    volumes:
      # The directory, because OpenClaw replaces its file whole and a mounted file would stay as it was.
      - ${OPENCLAW_CONFIG_DIR:-${HOME}/.openclaw}:/home/node/.openclaw:ro
      - gatewarden-state:/var/lib/gatewarden
    networks:
      default:
        # OpenClaw's gateway.trustedProxies names this address.
        ipv4_address: 10.187.88.2
    init: true
    restart: unless-stopped
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]

networks:
  default:
    ipam:
      config:
        - subnet: 10.187.88.0/24
          gateway: 10.187.88.1
          # Other containers get their addresses from here, so that none can take the shield's.
          ip_range: 10.187.88.128/25

volumes:
  gatewarden-state:
