densities: NBs
dimensions: 1
sample_sizes: 40
methods: [KDE, {name: FD, networks: 2, epochs: 2, average: true}]
replicates: 2
test_size: 200
metrics: [l1]
