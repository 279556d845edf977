"""Decides whether an output is right: references, float limits, rules and metrics."""
