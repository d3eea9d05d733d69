"""An app's profile against its stored runs: how it fares, what it needs, and a new fit."""
