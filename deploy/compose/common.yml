# What both forms share. Not to be run by itself.
services:
  riskwake:
    # With no `image`, each service gets a tag of its own. Two builds of one tag race, and fail.
    build: {context: ../.., dockerfile: deploy/Dockerfile}
    restart: unless-stopped
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    environment:
      RISKWAKE_INGEST_TOKEN: ${RISKWAKE_INGEST_TOKEN:?set it, as from openssl rand -hex 24}
      RISKWAKE_READ_TOKEN: ${RISKWAKE_READ_TOKEN:?set it, as from openssl rand -hex 24}
      RISKWAKE_ADMIN_TOKEN: ${RISKWAKE_ADMIN_TOKEN:?set it, as from openssl rand -hex 24}
      RISKWAKE_STORE_MAX_MB: ${RISKWAKE_STORE_MAX_MB:-10240}
      RISKWAKE_JUDGE_URL: ${RISKWAKE_JUDGE_URL:-}
      RISKWAKE_JUDGE_MODEL: ${RISKWAKE_JUDGE_MODEL:-}
      RISKWAKE_JUDGE_API_KEY: ${RISKWAKE_JUDGE_API_KEY:-}
      RISKWAKE_PRICES: ${RISKWAKE_PRICES:-}
      RISKWAKE_NOTIFY_URL: ${RISKWAKE_NOTIFY_URL:-}
      RISKWAKE_WEBHOOK_URL: ${RISKWAKE_WEBHOOK_URL:-}
      RISKWAKE_WEBHOOK_SECRET: ${RISKWAKE_WEBHOOK_SECRET:-}
