# Regression on Brownian paths. Run it with `simstudy run study.yaml`.
# `simstudy list` shows every functional and method with its options.

functionals:                 # the known regression functions
  - energy
  - {name: asian-call, noise_ratio: 0.5}

dimensions: 32               # cells of the grid on which a path is observed
sample_sizes: [200, 500, 1000]

methods:
  - chaos
  - {name: chaos, label: chaos-cv, selection: cv}
  - signature
  - knn

replicates: 10               # samples for each setting; standard errors need at least 2
test_size: 2000              # new paths that score each replicate, where no exact error exists
seed: 0
