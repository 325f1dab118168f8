# Bias, coverage and power. The scenario and the method are in scenario.py, beside this file.
scenarios: [{name: "scenario.py:Gamma", vary: {shape: [0.5, 8]}}]
sample_sizes: [20, 100]
methods: ["scenario.py:wald"]
replicates: 2000             # or {precision: 0.02}
