"""From out-of-fold scores to probabilities: folds, sigmoids, the blend, the stack."""
