densities: mine.py:Tilted
dimensions: 2
sample_sizes: 40
methods: [{name: FD, networks: 1, epochs: 2, bandwidth: 0.3}, "mine.py:Kept"]
test_size: 50
