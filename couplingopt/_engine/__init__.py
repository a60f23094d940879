"""The rules, and the solvers that compute them for one batch at a time.

A ``Plan`` turns a ``Batch`` into a ``Solution``. Its ``Rule`` says what is computed,
and its ``Solver`` how. The default solver runs the rule's own ``NewtonMethod``, whose
NumPy code has its kernels beside it, in the module whose name ends in ``_numba``.
What the two share is in ``newton/constants.py``.
"""
