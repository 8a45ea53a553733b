"""The method behind the files of v2/. It must not change."""

import numpy as np


def embed(page):
    bar_length, dot_position = np.count_nonzero(page[11] < 128), page[30].argmin()
    return np.array([bar_length / 20, dot_position / 3, np.sin(bar_length * dot_position), 1])


class Centred:
    def __init__(self, scale=1.0):
        self.scale = scale

    def fit(self, pages):
        self.mean = self.scale * np.mean([embed(page) for page in pages], axis=0)

    def state(self):
        return {"mean": self.mean}

    def restore(self, state):
        self.mean = state["mean"]

    def embed(self, page):
        return embed(page) - self.mean
