# The study of Bos and Schmidt-Hieber as in paper.yaml, with replicates, so that each of their
# claims gets an interval: python -m benchmarks.claims results/replicated
# It trains 25,000 networks, which takes about two hours of CPU. Replicate 0 is paper.yaml's study.
seed: 0
densities: [NBm, NBs, BTm, BTs, copula]
dimensions: [4, 12]
sample_sizes: [200, 1000, 5000, 25000]
methods: [KDE, SD, FD]
replicates: {200: 10, 1000: 10, 5000: 3, 25000: 2}
test_size: 1000000
training: {networks: 50, epochs: 400}
