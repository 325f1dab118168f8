# Every density estimator on the 40 settings of Bos and Schmidt-Hieber.
# KDE, SD and FD are as in paper.yaml, so the two studies have those fits in common.
seed: 0
densities: [NBm, NBs, BTm, BTs, copula]
dimensions: [4, 12]
sample_sizes: [200, 1000, 5000, 25000]
methods: [KDE, SD, FD, boundary-kde, lindsey, vine, gaussian-mixture]
test_size: 1000000
