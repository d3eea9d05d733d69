"""The server as receivers and workers, with Valkey Streams between them."""
