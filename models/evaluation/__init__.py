"""Comparing a model with a baseline, and holding it to gates."""
