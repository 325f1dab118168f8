class Gamma:
    def __init__(self, shape=1.0):  # the options of the config
        self.shape, self.estimands = shape, {"mean": shape}  # the true values, by name

    def sample(self, n, rng):  # any data: an array, a tuple, a DataFrame
        return rng.gamma(self.shape, size=n)


def wald(data, rng):  # may also give df, lower, upper and p_value
    return {"estimate": data.mean(), "se": data.std(ddof=1) / len(data) ** 0.5}
