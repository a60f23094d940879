"""The numbers that define the methods, shared so that the back ends stay twins."""

# A step must gain this share of what its slope promises.
SUFFICIENT_DECREASE = 1e-4
MOST_HALVINGS = 40

# One-vs-rest.
LARGEST_LABEL_LOGIT = 690.0
MOST_INNER_STEPS = 100

# Pairs.
LARGEST_DIFFERENCE = 700.0
# A loss that is not convex is flat far out, and a label flung there crawls back.
WIDEST_NONCONVEX_STEP = 50.0
# Keeps Q⁻¹1 finite, yet lies far below the square of the smallest probability given.
LEAST_LEAK = 1e-48

# The simplex. The forms of its loss:
# FULL is a divergence on a full code; the last two are those on a code with zeros.
QUADRATIC, FULL, MASS_WEIGHTED, RATIO = range(4)

# A multiplier of p ≥ 0 past this share of the weights is no rounding error.
BINDING = 1e-9
SMALLEST_PROBABILITY = 1e-140  # its square must not underflow
LONGEST_LOG_STEP = 4.0
TURN = 20  # iterations in p, and then as many in log p

# Under constraints on the simplex. A row's multiplier is damped by this share of the
# loss's own resistance, which keeps the Hessian's digits and lets rows be redundant.
DAMPING = 1e-12
# As a share of the row's terms. In a thin set the true slacks would give huge λ.
LEAST_FIRST_SLACK = 0.01
START_DEPTH = 0.9  # a start lies at most this share of the way to the boundary
# Under constraints on pairs: the penalty's weight, as multiples of the weights' sum.
# It follows the inverse of the last step's length: a long step along a curved
# constraint is cheap, and the multipliers converge as fast as Newton's method does.
# Against cycles among the active rows, it grows with the iterations and falls slowly.
LEAST_PENALTY, MOST_PENALTY, PENALTY_KEPT = 0.1, 1e7, 0.5
FIRST_PENALTY = 30.0  # a weak one would merge the basins that the starts should find
SHORT_STEP = 0.3  # in log p; Newton's multipliers can be trusted after such a step
WIDEST_CONSTRAINED_STEP = 8.0
# How far a converged sample may break a constraint, relative to its terms on pairs.
BREACH = 1e-14
