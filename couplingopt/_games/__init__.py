"""The machinery of the Bradley-Terry model, from lists of names to covariances."""
