"""Density estimation as regression: Lindsey's method, one coordinate given the ones before it.

    f(x) = sum over chains of weight * prod_j f(x_j | earlier coordinates)

On R^d, mixtures of Student densities may join the chains. What is fitted, from the inside out:

- `grid`: densities that are linear between equally spaced knots, and a basis for their logarithms.
- `units`, `features`, `normal`: where points lie, and functions of the earlier coordinates.
- `frames`, `student`: maps from a coordinate to the grid, in the cube and in the data's units.
- `conditional`, `chain`, `blobs`, `estimate`: a factor, their product, a mixture, and their mean.

How it is fitted:

- `posterior`, `priors`: a penalised regression, with penalties set by evidence.
- `regression`, `sums`: the multinomial one, for curves. `location_scale`: for Student frames.
- `selection`, `greedy`: the choice of features. `location`, `sharpening`: other frames' centres.
- `search`: a coordinate's conditionals. `order`: the order of the coordinates.
- `clustering`: the blobs. `fitting`, `averaging`: the rivals, and their weights.
- `method`: the options.
"""
