# Every stage of a study in a few seconds: a check of an installation, not a source of results.
densities: [NBs, copula]
dimensions: 4
sample_sizes: 200
methods: [KDE, SD, FD]
test_size: 10000
training: {networks: 3, epochs: 20}
