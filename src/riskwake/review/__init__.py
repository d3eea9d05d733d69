"""Asks a language model about a run: the reviewer, the judge, and the chat client of both."""
