"""The scenario and the method of welch.yaml."""

from scipy import stats


class TwoGroups:
    """n values from N(shift, sd^2), and 3n from N(0, 1)."""

    def __init__(self, sd=1.0, shift=0.0):
        self.sd, self.shift = sd, shift
        self.estimands = {"difference": shift}

    def sample(self, n, rng):
        return rng.normal(self.shift, self.sd, n), rng.normal(0, 1, 3 * n)


def t_test(data, rng, pooled):
    x, y = data
    test = stats.ttest_ind(x, y, equal_var=pooled)
    difference = x.mean() - y.mean()
    se = difference / test.statistic
    return {"estimate": difference, "se": se, "df": test.df, "p_value": test.pvalue}
