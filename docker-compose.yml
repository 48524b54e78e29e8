# `docker compose up` needs no .env. See .env.example and docs/deploying.md.
name: hubbub

x-hubbub: &hubbub
  build: {context: ., dockerfile: deploy/Dockerfile, target: service}
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  volumes:
    - secrets:/secrets:ro
    - ./deploy/servers.json:/etc/hubbub/servers.json:ro

x-settings: &settings
  HUBBUB_SECRETS_DIR: /secrets
  HUBBUB_SERVERS_FILE: /etc/hubbub/servers.json
  # If one of these three is empty, the generated value in /secrets is used.
  HUBBUB_DATABASE_URL: ${HUBBUB_DATABASE_URL:-}
  HUBBUB_REDIS_URL: ${HUBBUB_REDIS_URL:-}
  HUBBUB_SECRET_KEY: ${HUBBUB_SECRET_KEY:-}
  HUBBUB_DASHBOARD_URL: ${HUBBUB_DASHBOARD_URL:-http://localhost:${HUBBUB_PORT:-8000}}
  HUBBUB_MODEL: ${HUBBUB_MODEL:-local}
  HUBBUB_CHAT_IDLE_MINUTES: ${HUBBUB_CHAT_IDLE_MINUTES:-}

x-long-running: &long-running
  restart: unless-stopped
  logging: {driver: local}

x-health: &health
  interval: 5s
  timeout: 5s
  retries: 3
  start_period: 120s

services:
  service:
    <<: [*hubbub, *long-running]
    command: [hubbub, serve, --host, 0.0.0.0, --port, "8000"]
    ports: ["127.0.0.1:${HUBBUB_PORT:-8000}:8000"]
    environment:
      <<: *settings
      HUBBUB_ADMIN_TOKEN: ${HUBBUB_ADMIN_TOKEN:-}
      HUBBUB_PUBLIC_URL: ${HUBBUB_PUBLIC_URL:-}
      HUBBUB_NATIVE_CLIENTS: ${HUBBUB_NATIVE_CLIENTS:-}
      HUBBUB_RETENTION_DAYS: ${HUBBUB_RETENTION_DAYS:-}
      FORWARDED_ALLOW_IPS: ${FORWARDED_ALLOW_IPS:-127.0.0.1}
    depends_on:
      migrate: {condition: service_completed_successfully}
      redis: {condition: service_healthy}
    healthcheck:
      <<: *health
      test: [CMD, curl, --fail, --silent, --noproxy, "*", "http://127.0.0.1:8000/readyz"]

  worker:
    <<: [*hubbub, *long-running]
    build: {context: ., dockerfile: deploy/Dockerfile, target: worker}
    command: [hubbub, worker, --drain, "60", --heartbeat, /tmp/heartbeat]
    stop_grace_period: 75s
    # Only workers call models, so only they receive the provider keys in .env.
    env_file: [{path: .env, required: false}]
    environment:
      <<: *settings
      HUBBUB_ADMIN_TOKEN: ""
      HUBBUB_TOKEN: ""
      HUBBUB_CLIENTS_DIR: /home/hubbub/.cache/clients
      HUBBUB_ALLOW_HOSTS: demo:8001,${HUBBUB_ALLOW_HOSTS-host.docker.internal}
    extra_hosts: ["host.docker.internal:host-gateway"]
    shm_size: 512mb
    volumes:
      - secrets:/secrets:ro
      - ./deploy/servers.json:/etc/hubbub/servers.json:ro
      - cache:/home/hubbub/.cache
    depends_on:
      migrate: {condition: service_completed_successfully}
      redis: {condition: service_healthy}
      demo: {condition: service_healthy}
    healthcheck:
      <<: *health
      test: [CMD-SHELL, "find /tmp/heartbeat -mmin -1 | grep -q ."]

  demo:
    <<: [*hubbub, *long-running]
    command: [python, -m, hubbub_cli.demo.board, --host, 0.0.0.0, --port, "8001"]
    volumes: []
    healthcheck:
      <<: *health
      test: [CMD, curl, --silent, --noproxy, "*", "http://127.0.0.1:8001/"]

  migrate:
    <<: *hubbub
    command: [hubbub, migrate, --demo, "http://demo:8001/mcp"]
    environment: *settings
    depends_on:
      postgres: {condition: service_healthy}

  secrets:
    <<: *hubbub
    network_mode: none
    volumes: ["secrets:/secrets"]
    command:
      - sh
      - -euc
      - |
        cd /secrets
        for name in postgres_password redis_password hubbub_secret_key; do
          [ -s $$name ] || python -c 'import secrets; print(secrets.token_hex(32))' > $$name
        done
        echo "postgresql://hubbub:$$(cat postgres_password)@postgres:5432/hubbub" > hubbub_database_url
        echo "redis://:$$(cat redis_password)@redis:6379/0" > hubbub_redis_url
        echo "requirepass $$(cat redis_password)" > redis.conf

  postgres:
    <<: *long-running
    image: postgres:17-bookworm
    environment:
      POSTGRES_USER: hubbub
      POSTGRES_PASSWORD_FILE: /secrets/postgres_password
    shm_size: 256mb
    volumes: ["secrets:/secrets:ro", "postgres:/var/lib/postgresql/data"]
    depends_on:
      secrets: {condition: service_completed_successfully}
    healthcheck:
      <<: *health
      # Check over TCP: during initialization, Postgres listens only on its Unix socket.
      test: [CMD, pg_isready, --host, 127.0.0.1, --port, "5432", --username, hubbub]

  redis:
    <<: *long-running
    image: redis:7-bookworm
    command: [redis-server, /secrets/redis.conf, --appendonly, "yes"]
    volumes: ["secrets:/secrets:ro", "redis:/data"]
    depends_on:
      secrets: {condition: service_completed_successfully}
    healthcheck:
      <<: *health
      test: [CMD-SHELL, "REDISCLI_AUTH=$$(cat /secrets/redis_password) redis-cli -p 6379 ping | grep -q PONG"]

volumes:
  secrets:
  postgres:
  redis:
  cache:
