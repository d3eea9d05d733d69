"""What Python and the command line share. It imports nothing, so that `--help` stays quick."""

SHARE, RISKIEST, THRESHOLD, TIMEOUT = 0.1, 0.05, 0.8, 60
CONTEXT_TOKENS, HOURLY_TOKENS = 24_000, 2_000_000
BYTES_PER_TOKEN = 3  # on the careful side, for JSON, code and Chinese
