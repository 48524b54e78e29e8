# Build from the repository root, with --target service or --target worker.
FROM python:3.14-slim-bookworm AS base
ENV PATH=/opt/hubbub/bin:$PATH PYTHONUNBUFFERED=1

FROM base AS build
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
WORKDIR /source
COPY requirements requirements
# uv provides uvx for the worker.
RUN python -m venv /opt/hubbub \
 && /opt/hubbub/bin/pip install --no-deps --require-hashes -r requirements/hubbub.txt -r requirements/uv.txt
COPY . .
RUN /opt/hubbub/bin/pip install --no-deps .

FROM base AS system
# Create the mount points, because a new volume inherits the owner of the image's directory.
RUN apt-get update \
 && apt-get install --yes --no-install-recommends curl tini \
 && rm -rf /var/lib/apt/lists/* \
 && groupadd --gid 10001 hubbub \
 && useradd --uid 10001 --gid 10001 --create-home hubbub \
 && install --directory --owner hubbub --group hubbub /secrets /home/hubbub/.cache
WORKDIR /home/hubbub
# tini reaps orphaned child processes of stdio servers and Chromium.
ENTRYPOINT ["tini", "--"]

FROM node:26-bookworm-slim AS node

FROM system AS worker
# Node.js needs libatomic1.
RUN apt-get update \
 && apt-get install --yes --no-install-recommends chromium fonts-liberation fonts-noto-color-emoji git libatomic1 \
 && rm -rf /var/lib/apt/lists/*
COPY --from=node /usr/local/bin/node /usr/local/bin/node
COPY --from=node /usr/local/lib/node_modules/npm /usr/local/lib/node_modules/npm
RUN ln -s ../lib/node_modules/npm/bin/npm-cli.js /usr/local/bin/npm \
 && ln -s ../lib/node_modules/npm/bin/npx-cli.js /usr/local/bin/npx
COPY --from=build /opt/hubbub /opt/hubbub
ENV NPM_CONFIG_CACHE=/home/hubbub/.cache/npm
USER 10001:10001
RUN npx --version && uvx --version && chromium --version
CMD ["hubbub", "worker"]

FROM system AS service
COPY --from=build /opt/hubbub /opt/hubbub
USER 10001:10001
EXPOSE 8000
CMD ["hubbub", "serve", "--host", "0.0.0.0"]
