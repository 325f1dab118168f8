# The study that a paper on density estimation would run: Marron and Wand's fifteen mixtures on the
# line, and heavy tails, skew and curved shapes in two and five dimensions.
# It takes about 5 minutes on one core.
# Add your own method as `mine.py:MyEstimator`; docs/densities.md explains the truths.
densities:
  - name: marron-wand
    dimensions: 1
    vary: {number: [1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15]}
  - {name: "scipy.stats:gamma", a: 2}
  - {name: student, df: 3, correlation: 0.5}
  - {name: normal-mixture, dimensions: [2, 5], means: [-1, 1], sds: [1, 0.5], correlations: [0.7, 0]}
  - {name: banana, dimensions: [2, 5]}
  - {name: funnel, dimensions: [2, 5], sd: 1}
dimensions: [1, 2, 5]
sample_sizes: [200, 1000]
methods: [KDE, boundary-kde, gaussian-mixture, lindsey]
replicates: 10
test_size: 10000
metrics: [hellinger, ise, kl]
report: {metric: hellinger}  # bounded, and the same in any units
