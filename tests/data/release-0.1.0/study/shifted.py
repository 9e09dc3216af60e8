import numpy as np

import tcsys


class Shifted(tcsys.Model):
    """The guidance, moved west by `degrees` a day and by a little that depends on the seed."""

    def fit(self, data, seed, compute):
        noise = np.random.default_rng(seed).normal(0, 0.05)
        for epoch in range(1, self.parameters["epochs"] + 1):
            state = {"west": np.array(self.parameters["degrees"] + noise / epoch)}
            yield data.validation.error_km_per_day(self.predict(state, data.validation.samples)), state

    def predict(self, state, samples):
        return samples.guidance[:, 1:, :2] - np.outer(samples.leads / 24, [0, state["west"]])


tcsys.register("correct-shifted", Shifted, degrees=0.3, epochs=4)
