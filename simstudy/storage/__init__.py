"""Keeps finished work, decides what can be reused, and writes the output folder."""
