# Student's t test against Welch's, when the smaller of two groups has another variance.
# With shift 0 the rejection rate is the type I error, and otherwise the power.

scenarios:
  - name: "welch.py:TwoGroups"
    vary: {sd: [0.5, 1, 2], shift: [0, 0.5]}

sample_sizes: [10, 40]       # of the smaller group

methods:
  - {name: "welch.py:t_test", label: Welch, pooled: false}
  - {name: "welch.py:t_test", label: Student, pooled: true}

replicates: 2000
