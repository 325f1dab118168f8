# Regression on Brownian paths: the chaos estimator's rules against five baselines.
# About 10 minutes on one core. See docs/chaos.md.
seed: 0
functionals: [sine, square, energy, step, exp, asian,                # with known kernels
              maximum, range, call, asian-call, occupation, wave]    # held out from the default's design
dimensions: 32          # grid cells
sample_sizes: [200, 1000, 5000, 25000]
replicates: {200: 30, 1000: 15, 5000: 8, 25000: 4}
test_size: 2000         # for each replicate, where the error is not exact
methods:
  - chaos
  - {name: chaos, label: refined, selection: refined}
  - {name: chaos, label: cosine, selection: cosine}
  - {name: chaos, label: cv, selection: cv}
  # The published rule takes the number of orders as known. Its two bounds hold for all functionals.
  - {name: chaos, label: paper, selection: paper, mu4: 0.94, norm_bound: 1.42, vary: {orders: [1, 2, 3]}}
  - signature
  - gaussian-process
  - knn
  - nadaraya-watson
  - linear
