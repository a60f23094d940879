"""Ikeda's α-divergences: the rule, and the methods written for it."""
