# The study of Bos and Schmidt-Hieber as in paper.yaml, with replicates, so that each of their
# claims gets an interval: python -m benchmarks.claims results/replicated
# Its 26,000 networks take 3.3 times as long as those of paper.yaml, whose study is replicate 0.
seed: 0
densities: [NBm, NBs, BTm, BTs, copula]
dimensions: [4, 12]
sample_sizes: [200, 1000, 5000, 25000]
methods: [KDE, SD, FD]
replicates: {200: 10, 1000: 10, 5000: 3, 25000: 3}
test_size: 1000000
training: {networks: 50, epochs: 400}
