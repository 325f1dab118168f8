"""Reads the tables of an output folder, and computes statistics from them. It renders nothing.

`reading.Results` is a folder's content. `analysis.Analysis` holds the statistics of one metric, and
`comparison.Comparison` those of `simstudy compare`.
"""
