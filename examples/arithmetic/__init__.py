"""A team of agents works through a sum, one operation each, on a real model."""
