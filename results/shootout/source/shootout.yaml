# The density estimators without networks, on the 40 settings of Bos and Schmidt-Hieber.
# paper.yaml has SD and FD on the same samples, and its test points begin with these.
seed: 0
densities: [NBm, NBs, BTm, BTs, copula]
dimensions: [4, 12]
sample_sizes: [200, 1000, 5000, 25000]
methods:
  - KDE
  - boundary-kde
  - lindsey
  - vine
  - {name: gaussian-mixture, sample_sizes: [200, 1000, 5000]}  # slow beyond, and far behind
test_size: 100000
