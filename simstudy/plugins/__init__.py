"""Loads users' code, and tracks what it used."""
