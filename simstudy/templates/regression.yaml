# Regression: Y = f(X) + noise. Run it with `simstudy run study.yaml`.
# `simstudy list` shows every regression function and method with its options.

regressions:                 # the known functions f; X is uniform on the cube unless `design` is set
  - friedman1
  - {name: composition, noise: student, noise_ratio: 0.25}

dimensions: 6
sample_sizes: [200, 400, 800]

training: {networks: 5, depth: 3, width: 32, epochs: 100, pruning: budget}
methods:
  - {name: network, average: true}
  # Any scikit-learn regressor, as it comes:
  - {name: "sklearn.ensemble:RandomForestRegressor", label: forest, min_samples_leaf: 3}
  - name: "sklearn.model_selection:GridSearchCV"
    label: kernel ridge
    estimator: {name: "sklearn.kernel_ridge:KernelRidge", kernel: rbf}
    param_grid: {gamma: [0.1, 0.3, 1, 3], alpha: [0.001, 0.01, 0.1, 1]}
    cv: 3

replicates: 5                # samples for each setting; standard errors need at least 2
test_size: 2000              # new points on which each estimate is scored
seed: 0
