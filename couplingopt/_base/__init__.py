"""What every layer shares: statuses, precision, checks, blocks and stored state."""
