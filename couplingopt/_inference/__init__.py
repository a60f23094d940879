"""What statistical results share: covariances, contrasts, tests and summaries."""
