"""Convolutions to and from images."""

from typing import Any

import gymnasium as gym
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

# The side above which an image gets the strides of Mnih et al. (2015).
_SMALL_IMAGE = 35


def is_image(space: gym.Space[Any]) -> bool:
    """Whether a space holds bytes in two or three dimensions."""
    return (
        isinstance(space, gym.spaces.Box) and space.dtype == np.uint8 and len(space.shape) in (2, 3)
    )


def as_images(pixels: Tensor, shape: tuple[int, ...]) -> Tensor:
    """[image, channel, height, width] From flat images whose channels come first, last or not.

    Two equal sides are the height and width. Otherwise the shorter end is the channels.
    """
    if len(shape) == 2:
        return pixels.reshape(-1, 1, *shape)
    images, (first, middle, last) = pixels.reshape(-1, *shape), shape
    channels_last = first == middle or (middle != last and last < first)
    return images.movedim(3, 1) if channels_last else images


def convolutions(blank: Tensor, outputs: int) -> tuple[nn.Sequential, nn.Sequential]:
    """An encoder from images like `blank` to `outputs` numbers, and a decoder that mirrors it."""
    layers = [(16, 3, 1), (16, 3, 2)]
    if min(blank.shape[2:]) > _SMALL_IMAGE:
        layers = [(32, 8, 4), (64, 4, 2), (64, 3, 1)]
    encoder, decoder = nn.Sequential(), nn.Sequential()
    for filters, side, stride in layers:
        channels, padding = blank.shape[1], int(side == 3)
        spare: Any = [(length + 2 * padding - side) % stride for length in blank.shape[2:]]
        down = nn.Conv2d(channels, filters, side, stride, padding)
        up = nn.ConvTranspose2d(filters, channels, side, stride, padding, output_padding=spare)
        encoder.extend([down, nn.ReLU()])
        decoder = nn.Sequential(nn.SiLU(), up, *decoder)
        blank = down(blank)
    encoder.extend([nn.Flatten(), nn.Linear(blank.numel(), outputs)])
    unflatten = nn.Unflatten(1, blank.shape[1:])
    return encoder, nn.Sequential(nn.Linear(outputs, blank.numel()), unflatten, *decoder)


class ImageAutoencoder(nn.Module):
    """Between flat images, [..., pixel], and their embeddings, [..., size]."""

    peak: Tensor
    """The largest pixel trained on. It scales them all, so a grid of small integers is not dim."""

    def __init__(self, shape: tuple[int, ...], size: int) -> None:
        super().__init__()
        self._shape = shape
        self.encoder, self.decoder = convolutions(as_images(torch.zeros(shape), shape), size)
        self.register_buffer("peak", torch.tensor(1.0))

    def forward(self, pixels: Tensor) -> Tensor:
        if torch.is_grad_enabled():
            self.peak = self.peak.maximum(pixels.max())
        outputs = self.encoder(as_images(pixels, self._shape) / self.peak)
        return functional.layer_norm(outputs, outputs.shape[1:]).view(*pixels.shape[:-1], -1)

    def loss(self, embeddings: Tensor, pixels: Tensor) -> Tensor:
        """The mean over images of the squared error in decoding them."""
        decoded: Tensor = self.decoder(embeddings.flatten(0, -2))
        return (decoded - as_images(pixels, self._shape) / self.peak).square().sum() / len(decoded)
