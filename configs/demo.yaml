# A corner of the paper's study, with its full-length training. About a minute on two cores.
densities: [NBm, NBs, BTm, BTs, copula]
dimensions: [4, 12]
sample_sizes: [200, 1000]
methods: [KDE, SD, FD]
test_size: 100000
training: {networks: 30}
