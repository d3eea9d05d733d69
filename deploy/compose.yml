# One node on SQLite: docker compose -f deploy/compose.yml up -d
name: riskwake
include: [compose/monitoring.yml]

services:
  riskwake:
    extends: {file: compose/common.yml, service: riskwake}
    command: [serve, --host, 0.0.0.0, --public-url, "${RISKWAKE_PUBLIC_URL:-http://localhost:4318}"]
    ports: ["127.0.0.1:4317:4317", "127.0.0.1:4318:4318"]
    volumes: [riskwake:/data]

volumes:
  riskwake:
