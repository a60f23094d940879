"""The default solver: Newton's method in its forms, each with its kernel beside it."""
