# Your method against others, on your density. Both are classes in mine.py, beside this file.
# A config that names code runs it. `simstudy check` tests your density before you rely on it.

densities:
  - {name: "mine.py:Ramp", power: 2}
  - NBs

dimensions: 2
sample_sizes: [200, 1000, 5000]

methods:
  - {name: "mine.py:Histogram", vary: {bins: [4, 8]}}
  - {name: "sklearn.mixture:GaussianMixture", n_components: 3}   # as it comes
  - KDE

replicates: 10
test_size: 2000
timeout: 60                  # seconds after which a fit counts as failed
