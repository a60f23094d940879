"""Codes, their structure, and the names of their classifiers."""
