densities: mine.py:Tilted
dimensions: 1
sample_sizes: 40
methods: [{name: FD, networks: 2, epochs: 2, bandwidth: 0.3}, "level.py:Level"]
test_size: 50
