# The whole simulation study of Bos and Schmidt-Hieber (arXiv 2306.10471):
# 40 settings, each with one KDE, 50 SD networks and 50 FD networks.
seed: 0
densities: [NBm, NBs, BTm, BTs, copula]
dimensions: [4, 12]
sample_sizes: [200, 1000, 5000, 25000]
methods: [KDE, SD, FD]
replicates: 1
test_size: 1000000
training: {networks: 50, epochs: 400}
