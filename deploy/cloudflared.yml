# A Cloudflare tunnel to the shield. It belongs in /etc/cloudflared/config.yml.
tunnel: gatewarden
credentials-file: /etc/cloudflared/gatewarden.json

ingress:
  - hostname: gateway.example.com
    service: http://127.0.0.1:18788
  - service: http_status:404
