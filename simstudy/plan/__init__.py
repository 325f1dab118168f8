"""Turns a checked config into a plan: every fit, with its random streams and its keys."""
