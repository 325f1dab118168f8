import helper


class Tilted:
    def __init__(self, dimension):
        self.dimension = dimension

    def pdf(self, x):
        return helper.POWER * x[:, 0] ** (helper.POWER - 1)

    def sample(self, n, rng):
        x = rng.random((n, self.dimension))
        x[:, 0] **= 1 / helper.POWER
        return x
