import torch
from torch import nn

from writerbench.stages import LocalFeatures, contour_patches


class Autoencoded(LocalFeatures):
    def __init__(self):
        self.network = nn.Sequential(nn.Linear(256, 32), nn.Tanh(), nn.Linear(32, 256))

    def fit_descriptors(self, inks, writers):
        optimiser = torch.optim.Adam(self.network.parameters(), lr=0.01)
        for ink in inks:
            patches = torch.tensor(contour_patches(ink, size=16)).flatten(1).float()
            optimiser.zero_grad()
            nn.functional.mse_loss(self.network(patches), patches).backward()
            optimiser.step()

    def descriptors(self, ink, most):
        return self.network[:2](torch.tensor(contour_patches(ink, size=16, most=most)).flatten(1).float())
