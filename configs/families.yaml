# One density from each family, with no Python. docs/densities.md explains the options.
#   simstudy check configs/families.yaml    tests each sampler against its pdf
#   simstudy run configs/families.yaml
densities:
  - name: independent
    margins: [rough, {name: beta, a: 2, b: 5}, {name: linear, heights: [1, 3, 0, 2]}]  # repeats

  - name: markov-chain
    root: cusp
    conditionals: {name: shifting, h: {name: normal, sd: 0.25}, shift: 0.4}

  - name: bayesian-network
    parents: {1: [0], 2: [0], 3: [1, 2]}
    summary: product
    root: rough
    conditionals: {name: mixing, h: {name: ramp, slope: 0.9}}

  - name: cliques
    potentials:
      - {name: ridge, coordinates: [0, 1], degree: 2, step: 2}   # and [2, 3], [4, 5], ...
      - {name: interaction, coordinates: [1, 2, 3], theta: 0.8, power: 2}
      - {name: table, coordinates: [0, 3], values: [[1, 2, 1], [3, 1, 2]]}

  - name: c-vine
    margins: cusp
    trees: [0.9, [-0.8, 0.6], 0.4]

  - name: d-vine
    margins: [ramp, bump]
    trees: [[0.9, -0.9], 0.7]

  - name: fgm
    margins: {name: normal, mean: 0.4, sd: 0.3}
    terms:
      - {coordinates: [0, 1, 2], theta: 0.7}
      - {coordinates: [2, 3], theta: -0.3}

  - name: mixture
    weights: [2, 1, 1]
    components:
      - copula
      - {name: independent, margins: {name: normal, mean: 0.25, sd: 0.2}}
      - {name: independent, margins: {name: normal, mean: 0.75, sd: 0.2}}

dimensions: [4]
sample_sizes: [200, 1000]
methods: [KDE, boundary-kde]
replicates: 3
test_size: 5000
metrics: [ise, l1, hellinger, mass]
