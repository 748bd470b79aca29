import timm
import torch
from torch import nn
from torch.nn import functional


class FineTuned(nn.Module):
    def __init__(self, outputs: int) -> None:
        super().__init__()
        self.backbone = timm.create_model("hf-hub:timm/resnet18.a1_in1k", pretrained=True, num_classes=0)
        self.backbone.requires_grad_(False)
        self.last = nn.Linear(self.backbone.num_features, outputs)
        for name in ("mean", "std"):
            values = torch.tensor(self.backbone.pretrained_cfg[name]).view(3, 1, 1)
            self.register_buffer(name, values, persistent=False)

    def train(self, mode: bool = True) -> "FineTuned":
        """The backbone's BatchNorm statistics are frozen too, and so stay at home."""
        super().train(mode)
        self.backbone.eval()
        return self

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        """Takes grey or colour images with values from 0 to 1."""
        larger = functional.interpolate(images, size=64, mode="bilinear")
        return self.last(self.backbone((larger - self.mean) / self.std))


def build(input_shape: tuple[int, ...], output_size: int) -> nn.Module:
    return FineTuned(output_size)
