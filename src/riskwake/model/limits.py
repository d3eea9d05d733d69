"""Limits on input. Files past them are refused; a live run is cut to fit and goes on."""

MAX_STEPS = 50_000
MAX_STEP_BYTES = 4 * 2**20
MAX_RUN_BYTES = 128 * 2**20
MAX_NESTING = 64
MAX_NAME_LENGTH = 512
