"""Assembles a run from foreign spans. The result depends only on the set of them."""
