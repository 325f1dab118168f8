# How fast do the paper's three methods converge? Replicates give the risks their standard errors,
# and the report sets the fitted slopes beside the theoretical exponents.
# It takes about 3 minutes on one core.
densities: [NBm, NBs, copula]
dimensions: 4
sample_sizes: [200, 400, 800, 1600]
methods: [KDE, SD, FD]
replicates: 10
test_size: 10000
training: {networks: 10}
