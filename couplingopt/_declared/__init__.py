"""Problems that users declare: constraints, priors and losses of their own."""
