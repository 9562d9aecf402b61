"""Trains a 3D U-Net to denoise volumes, with and without foothill. Pass --small to hurry."""

import sys

import torch
import training
from torch import nn

import foothill


def block(inputs, outputs):
    return nn.Sequential(nn.Conv3d(inputs, outputs, 3, padding=1), nn.SiLU())


class UNet(nn.Module):
    def __init__(self, upsample, width=16):
        super().__init__()
        self.down = nn.ModuleList([block(1, width), block(width, 2 * width)])
        self.middle = block(2 * width, 2 * width)
        self.up = nn.ModuleList([block(4 * width, width), block(2 * width, width)])
        self.pool, self.upsample, self.head = nn.AvgPool3d(2), upsample, nn.Conv3d(width, 1, 1)

    def forward(self, x):
        skips = []
        for layer in self.down:
            skips.append(x := layer(x))
            x = self.pool(x)
        x = self.middle(x)
        for layer in self.up:
            x = layer(torch.cat([self.upsample(x), skips.pop()], 1))
        return self.head(x)


def trainer(upsample):
    torch.manual_seed(0)
    model = UNet(upsample).to(memory_format=torch.channels_last_3d)
    return training.Trainer(model, lambda model, pair: (model(pair[0]) - pair[1]).square().mean())


def main(small):
    shape = (2, 1, 8, 16, 16) if small else (2, 1, 32, 64, 64)

    def next_batch():
        clean = nn.functional.interpolate(torch.rand(2, 1, 3, 3, 3), shape[2:], mode="trilinear")
        return clean + 0.1 * torch.randn(shape), clean

    before = trainer(nn.Upsample(scale_factor=2))
    after = trainer(foothill.torch.UpsampleNearest3d(scale_factor=2))
    return training.compare(before, after, next_batch)


if __name__ == "__main__":
    sys.exit(main("--small" in sys.argv))
