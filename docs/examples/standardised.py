import numpy as np
from run_lengths import embed


def embed_normalised(page):
    vector = embed(page)
    return vector / max(np.linalg.norm(vector), 1)


class Standardised:
    metric = "manhattan"

    def __init__(self, floor=0.01):
        self.floor = floor

    def fit(self, pages):
        self.std = np.std(list(pages.map(embed_normalised)), axis=0) + self.floor

    def state(self):
        return {"std": self.std}

    def restore(self, state):
        self.std = state["std"]

    def embed_pages(self, pages):
        return (vector / self.std for vector in pages.map(embed_normalised))
