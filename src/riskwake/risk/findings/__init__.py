"""Cheap rules that give named reasons to doubt a step. They need no model, logprobs or labels."""
