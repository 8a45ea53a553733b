import numpy as np
import torch
from transformers import AutoModel

SIDE = 112
MEAN, STD = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]]).view(2, 3, 1, 1)


class Dino:
    trained_on = "LVD-142M (DINOv2)"

    def __init__(self, patches=16, device="cpu"):
        self.patches, self.device = patches, device
        self.model = AutoModel.from_pretrained("facebook/dinov2-small").to(device).eval()

    @torch.inference_mode()
    def embed(self, page):
        padded = torch.tensor(np.pad(page, (0, SIDE), constant_values=255)) / 255
        tiles = padded.unfold(0, SIDE, SIDE // 2).unfold(1, SIDE, SIDE // 2).reshape(-1, 1, SIDE, SIDE)
        darkest = tiles[tiles.mean(dim=(1, 2, 3)).argsort()[: self.patches]]
        return self.model(((darkest - MEAN) / STD).to(self.device)).pooler_output.mean(dim=0)
