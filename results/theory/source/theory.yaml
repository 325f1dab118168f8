# Theorem 3.4 of Bos and Schmidt-Hieber under its own conditions, where 2 beta >= d. It promises
# the two-step method the rates n^(-2/3) and n^(-4/5) below, where a kernel estimate has n^(-1/2).
# docs/reproduction.md has the findings. It takes about 4 minutes on one core.
densities:
  - {name: independent, label: beta 1, dimensions: 2, margins: {name: holder, smoothness: 1}}
  - {name: independent, label: beta 2, dimensions: 4, margins: {name: holder, smoothness: 2}}
dimensions: [2, 4]
# The theorem's bandwidth is a power of two. Each step halves it at d = 2, and every other at d = 4.
sample_sizes: [500, 2000, 8000, 32000, 128000]

# The product kernel's default order, 1, is what a smoothness up to 2 asks for.
methods:
  - {name: KDE, label: KDE (beta 1), dimensions: 2, kernel: product, smoothness: 1}
  - {name: KDE, label: KDE (beta 2), dimensions: 4, kernel: product, smoothness: 2}

  # The theorem's networks: depth log n, width n phi(n), and 2 m phi(m) log m weights.
  - {name: SD, label: SD (beta 1), dimensions: 2, kernel: product, bandwidth: theory, smoothness: 1}
  - {name: SD, label: SD (beta 2), dimensions: 4, kernel: product, bandwidth: theory, smoothness: 2}

  # The same responses, and networks that are easy to train, so that the optimisation error is small.
  - {name: SD, label: SD shallow, kernel: product, bandwidth: theory, depth: 4, width: 32, budget: 1000}

  # The same responses, and a regression that is told the structure: a product of one function of
  # each coordinate. It shows what the kernel step allows (Theorem 3.1 holds for any class).
  - name: SD
    label: SD product
    kernel: product
    bandwidth: theory
    regressor:
      name: sklearn.ensemble:HistGradientBoostingRegressor
      loss: poisson
      interaction_cst: no_interactions
      max_leaf_nodes: 4
      max_iter: 1000
      early_stopping: true

training: {networks: 3, pruning: budget, bounded_weights: true, output_bound: 1000}
replicates: {500: 10, 2000: 10, 8000: 6, 32000: 4, 128000: 3}
test_size: 50000
