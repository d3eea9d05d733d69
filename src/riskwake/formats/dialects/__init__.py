"""What each instrumentation's spans say, one span at a time. See docs/spans.md."""
