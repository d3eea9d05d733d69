"""Turns spans into stored, scored runs. All state is in the store; memory is only a cache."""
