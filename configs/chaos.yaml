# Regression on Brownian paths: the chaos estimator's selection rules against three baselines.
# About 9 minutes on one core, most of it for knn and nadaraya-watson. See docs/chaos.md.
seed: 0
functionals: [sine, square, energy, step, exp, asian]
dimensions: 32          # grid cells
sample_sizes: [200, 1000, 5000, 25000]
replicates: 30
test_size: 10000        # for the baselines; the error of a chaos estimate is exact
methods:
  - {name: chaos, label: refined}
  - {name: chaos, label: cosine, selection: cosine}
  - {name: chaos, label: cv, selection: cv}
  # The published rule takes the number of orders as known: 1 for sine, 2 for square and energy,
  # 3 for the others. Its two bounds hold for all six functionals.
  - {name: chaos, label: paper, selection: paper, mu4: 0.94, norm_bound: 1.42, vary: {orders: [1, 2, 3]}}
  - knn
  - nadaraya-watson
  - linear
