"""Density estimation: the kind of study, its truths and its methods."""
