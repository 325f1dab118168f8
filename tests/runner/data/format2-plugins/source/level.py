import levels


class Level:
    def fit(self, x, rng):
        with open("level.txt") as file:
            self.level = float(file.read()) * levels.FACTOR
        return self

    def pdf(self, x):
        return x[:, 0] * 0 + self.level
