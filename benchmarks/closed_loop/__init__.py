"""Does rolling back repair runs for less than a restart costs? See docs/benchmarks.md."""
