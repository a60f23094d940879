"""Ikeda's joint training of base classifiers through the coupling."""
