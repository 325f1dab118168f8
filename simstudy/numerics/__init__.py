"""Array checks, vector instructions and the cache of compiled kernels."""
