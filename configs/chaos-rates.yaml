# Theorem 2 of Bertin and Klutchnikoff: at its bandwidths, the test error falls as n^(-2s/(2s + l)).
# About a minute on one core. Each method meets only the functional with its number of cells.
seed: 0
functionals:
  - {name: sine, dimensions: 128}      # order 1, smooth
  - {name: energy, dimensions: 256}    # order 2, Lipschitz with constant 2
dimensions: [128, 256]
sample_sizes: [1000, 4000, 16000, 64000]
replicates: 40
methods:
  - {name: chaos, label: order-1, dimensions: 128, selection: theory, orders: 1, vary: {smoothness: [1, 2]}}
  - {name: chaos, label: order-2, dimensions: 256, selection: theory, orders: 2, smoothness: 1, holder_constant: 2}
