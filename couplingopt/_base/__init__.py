"""What every layer shares: containers, messages, the runner and stored state."""
