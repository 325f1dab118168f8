# A density study. Run it with `simstudy run study.yaml`; add --dry-run to see its cost first.
# `simstudy list` shows every density and method with its options.
# Edit and run again at will: only what is new gets computed.

densities: [NBs, copula]     # the known truths
dimensions: [4]
sample_sizes: [200, 1000]    # each the total sample

methods:
  - KDE
  - SD
  - FD
  # An entry may have options, a label and a narrower grid:
  # - {name: FD, label: FD-budget, pruning: budget, sample_sizes: [200]}
  # `vary` makes one entry for each value:
  # - {name: KDE, vary: {bandwidth: [0.2, 0.4]}}
  # Your own class, in a file beside this one (`simstudy init plugin` has an example):
  # - {name: "mine.py:Histogram", bins: 4}

replicates: 3                # samples for each setting; standard errors need at least 2
test_size: 20000             # new points on which each replicate is compared with the truth
seed: 0

training:                    # defaults for SD and FD
  networks: 5
  epochs: 400

# metrics: [l1, hellinger]   # losses beside the mean squared error
# timeout: 600               # seconds after which a fit counts as failed
# output: results/study
