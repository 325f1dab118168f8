# What repairs the two-step method of Bos and Schmidt-Hieber? The options of FD are swept at
# n = 1000, and the best recipe is then tried at sizes whose samples played no part in its choice.
# docs/reproduction.md has the findings.
densities: [NBm, NBs, BTm, BTs, copula]
dimensions: [4, 12]
sample_sizes: [200, 1000, 5000]
methods:
  - KDE
  - FD
  - name: SD   # the constant 1, which uses no data
    label: uniform
    bandwidth: theory
    regressor: {name: "sklearn.dummy:DummyRegressor", strategy: constant, constant: 1}

  - name: FD
    sample_sizes: 1000
    vary:
      boundary_correction: [false, true]
      leave_one_out: [false, true]
      kernel: [radial, product]
      depth: [3, 10]   # the paper's is 10 at this size
      average: [false, true]

replicates: 3
test_size: 20000
training: {networks: 5}
