"""Ikeda's α-divergences: the rule, and the methods that are written for it.

The numbers that define those are here, so that the two back ends stay twins.
"""

# One-vs-rest.
LARGEST_LABEL_LOGIT = 690.0
MOST_INNER_STEPS = 100

# Pairs.
LARGEST_DIFFERENCE = 700.0
# A loss that is not convex is flat far out, and a label flung there crawls back.
WIDEST_NONCONVEX_STEP = 50.0
