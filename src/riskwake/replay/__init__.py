"""What every adapter needs: guarded tool calls, model calls, and copies to run again from."""
