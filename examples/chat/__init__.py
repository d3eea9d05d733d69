"""A chat with token streaming, whose wrong replies are repaired before or after they are shown."""
