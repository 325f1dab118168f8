"""Carries out the fits of a plan in worker processes."""
