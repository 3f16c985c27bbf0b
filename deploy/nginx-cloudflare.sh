#!/bin/sh
# Tells nginx which peers are Cloudflare, so that it takes the client's address from their CF-Connecting-IP.
# Save as /etc/cron.weekly/nginx-cloudflare, since the ranges can change. A run that fails changes nothing.
set -eu
PATH=$PATH:/usr/sbin
file=${1:-/etc/nginx/conf.d/cloudflare.conf}

v4=$(curl -fsS --max-time 30 https://www.cloudflare.com/ips-v4)
v6=$(curl -fsS --max-time 30 https://www.cloudflare.com/ips-v6)
ranges=$(printf '%s\n' "$v4" "$v6")
if [ -z "$v6" ] || echo "$ranges" | grep -Eqvx '[0-9a-f.:]+/[1-9][0-9]*'; then
  echo "Cloudflare's answer is not a list of ranges; $file is unchanged" >&2
  exit 1
fi

[ ! -e "$file" ] || cp "$file" "$file.old"
{
  echo "$ranges" | sed 's/.*/set_real_ip_from &;/'
  echo 'real_ip_header CF-Connecting-IP;'
} >"$file"

if ! nginx -qt; then
  if [ -e "$file.old" ]; then mv "$file.old" "$file"; else rm "$file"; fi
  exit 1
fi
rm -f "$file.old"
systemctl reload nginx
