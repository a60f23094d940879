"""What the user declares: constraints, and a loss of their own.

Each becomes a rule of the engine, which overrides what differs in solving it.
"""
