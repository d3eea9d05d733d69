"""One module a command: a function of the same name, and its `EXAMPLES`."""
