# Theorems 1 and 2 of Bertin and Klutchnikoff: the test error at their bandwidths.
# Half a minute on one core. Each method meets only the functionals with its number of cells.
seed: 0
functionals:
  - {name: exp, dimensions: 32}        # every order, constant kernels
  - {name: asian, dimensions: 32}      # every order, Lipschitz with constant 1
  - {name: sine, dimensions: 128}      # order 1, smooth
  - {name: energy, dimensions: 256}    # order 2, Lipschitz with constant 2
dimensions: [32, 128, 256]
sample_sizes: [1000, 4000, 16000, 64000]
replicates: {1000: 60, 4000: 40, 16000: 20, 64000: 10}
test_size: 1000                        # every error is exact
methods:
  - {name: chaos, label: theorem-1, dimensions: 32, selection: theory, theorem: 1, smoothness: 1}
  - {name: chaos, label: order-1, dimensions: 128, selection: theory, orders: 1, vary: {smoothness: [1, 2]}}
  - {name: chaos, label: order-2, dimensions: 256, selection: theory, orders: 2, smoothness: 1, holder_constant: 2}
