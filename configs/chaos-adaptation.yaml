# Theorems 3 and 4 of Bertin and Klutchnikoff: does the selected bandwidth follow the best fixed one
# as the kernel's smoothness changes? Two minutes on one core. See docs/chaos.md.
seed: 0
functionals: [{name: holder, vary: {smoothness: [0.5, 1, 2]}}]
dimensions: 256
sample_sizes: [250, 1000, 4000, 16000]
replicates: {250: 40, 1000: 30, 4000: 15, 16000: 8}
test_size: 1000         # every error is exact
methods:
  - {name: chaos, label: gl, selection: gl, orders: 1, kernel_order: 1}
  - {name: chaos, label: gl-wide, selection: gl, orders: 1, kernel_order: 1, min_bandwidth: 0.0078125}
  - {name: chaos, label: paper, selection: paper, orders: 1, kernel_order: 1, mu4: 0.66, norm_bound: 1}
  - name: chaos
    label: fixed
    selection: fixed
    orders: 1
    kernel_order: 1
    vary: {bandwidth: [0.5, 0.25, 0.125, 0.0625, 0.03125, 0.015625, 0.0078125]}
