"""Density estimation as regression: Lindsey's method, one coordinate given the ones before it.

    f(x) = sum over chains of weight * prod_j f(x_j | earlier coordinates)

What is fitted, from the inside out:

- `grid`: densities that are linear between equally spaced knots, and a basis for their logarithms.
- `features`: functions of the earlier coordinates. `frames`: maps from a coordinate to the grid.
- `conditional`, `chain`, `estimate`: one factor, their product, and a mean of such products.

How it is fitted:

- `regression`, `priors`: the penalised multinomial regression, with penalties set by evidence.
- `location`, `search`: a conditional's frames and features. `order`: the order of the coordinates.
- `fitting`, `averaging`: rival chains and their weights. `method`: the options.
"""
