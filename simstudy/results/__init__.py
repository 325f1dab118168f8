"""Reads the tables of an output folder, and computes statistics from them."""
