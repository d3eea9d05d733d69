# Receivers and workers: docker compose -f deploy/compose.scaled.yml up -d
name: riskwake
include: [compose/monitoring.yml]

x-replica: &replica
  extends: {file: compose/common.yml, service: riskwake}
  environment:
    RISKWAKE_STORE: postgresql://riskwake:${POSTGRES_PASSWORD}@postgres:5432/riskwake
    RISKWAKE_BROKER: redis://:${VALKEY_PASSWORD}@valkey:6379
  networks:
    default: {aliases: [riskwake]}
  depends_on:
    postgres: {condition: service_healthy}
    valkey: {condition: service_started}

services:
  receiver:
    <<: *replica
    command: [serve, --role, receiver, --host, 0.0.0.0, --public-url, "${RISKWAKE_PUBLIC_URL:-http://localhost:4318}"]
    deploy: {replicas: 2}
    ports: ["127.0.0.1:4318-4319:4318"] # put a load balancer in front of these

  worker:
    <<: *replica
    command: [serve, --role, worker, --host, 0.0.0.0, --public-url, "${RISKWAKE_PUBLIC_URL:-http://localhost:4318}"]
    deploy: {replicas: 3}

  valkey:
    image: valkey/valkey:9
    restart: unless-stopped
    command: [valkey-server, /etc/valkey.conf, --requirepass, "${VALKEY_PASSWORD:?set it, as from openssl rand -hex 24}"]
    volumes: [./valkey.conf:/etc/valkey.conf:ro, valkey:/data]

  postgres:
    image: postgres:15
    restart: unless-stopped
    environment:
      POSTGRES_USER: riskwake
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it, as from openssl rand -hex 24}
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, riskwake]
      interval: 2s
      retries: 30
    volumes: [postgres:/var/lib/postgresql/data]

volumes:
  valkey:
  postgres:
