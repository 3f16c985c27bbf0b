# The shield's image. In a checkout:
#   docker build -t gatewarden -f deploy/Dockerfile --build-arg PACKAGE="$(npm pack --silent)" .
FROM node:24-bookworm-slim

ARG PACKAGE
COPY ${PACKAGE} /opt/gatewarden.tgz
RUN npm install --global --ignore-scripts --no-audit --no-fund /opt/gatewarden.tgz \
  && npm cache clean --force \
  && install -d -o node -g node -m 700 /var/lib/gatewarden

# OpenClaw's image runs as this user too (uid 1000), and only its owner may read OpenClaw's config.
USER node
WORKDIR /var/lib/gatewarden
ENV GATEWARDEN_STATE_DIR=/var/lib/gatewarden
EXPOSE 18788
ENTRYPOINT ["gatewarden"]
CMD ["serve"]
