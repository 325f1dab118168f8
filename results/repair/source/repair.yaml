# What repairs the two-step method of Bos and Schmidt-Hieber? The options of FD are swept at
# n = 1000, and the best recipe is then tried at sizes whose samples played no part in its choice.
# docs/reproduction.md has the findings. It takes about 5 minutes on one core.
densities: [NBm, NBs, BTm, BTs, copula]
dimensions: [4, 12]
sample_sizes: [200, 1000, 2000]
methods:
  - FD
  - KDE
  - name: SD   # the constant 1, which uses no data
    label: uniform
    bandwidth: theory
    regressor: {name: "sklearn.dummy:DummyRegressor", strategy: constant, constant: 1}
  - {name: FD, label: repaired, boundary_correction: true, depth: 3, average: true}

  # The paper's depth is 10 at this size.
  - name: FD
    sample_sizes: 1000
    vary: {leave_one_out: [false, true], kernel: [radial, product], depth: [3, 10]}
  - name: FD
    label: corrected
    sample_sizes: 1000
    boundary_correction: true
    vary: {leave_one_out: [false, true], kernel: [radial, product], depth: [3, 10], average: [false, true]}

replicates: 3
test_size: 20000
training: {networks: 5}
