# Pruned networks against a random forest and kernel ridge regression, on compositional truths.
# docs/regression.md explains the options, and has the results.
regressions: [friedman1, additive, single-index, composition]
dimensions: 8
sample_sizes: [250, 500, 1000, 2000]
replicates: 5
test_size: 2000

training: {networks: 5, depth: 3, width: 32, epochs: 100, pruning: budget}
methods:
  - {name: network, average: true}
  - {name: "sklearn.ensemble:RandomForestRegressor", label: forest, max_features: 0.5, min_samples_leaf: 3}
  - name: "sklearn.model_selection:GridSearchCV"
    label: kernel ridge
    estimator: {name: "sklearn.kernel_ridge:KernelRidge", kernel: rbf}
    param_grid: {gamma: [0.1, 0.3, 1, 3], alpha: [0.001, 0.01, 0.1, 1]}
    cv: 3
  - knn
  - linear
