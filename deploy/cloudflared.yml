# A Cloudflare tunnel to the shield. It belongs in /etc/cloudflared/config.yml.

# cloudflared looks this name up with the cert.pem of `cloudflared tunnel login`. The tunnel's UUID needs no such file.
tunnel: gatewarden
credentials-file: /etc/cloudflared/gatewarden.json

ingress:
  - hostname: gateway.example.com
    service: http://127.0.0.1:18788
  # The last rule must match every request.
  - service: http_status:404
