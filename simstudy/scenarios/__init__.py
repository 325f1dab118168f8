"""Studies of scalar estimands: bias, coverage and power."""
