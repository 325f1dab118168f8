"""Loads users' code, keeps its random numbers repeatable, and notes the files that it reads."""
