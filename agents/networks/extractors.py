"""Feature extractors for sb3's policies."""

import math
from typing import Any

import gymnasium as gym
import torch
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import Tensor, nn

from .images import as_images, convolutions, is_image

_IMAGE_FEATURES = 128
_LEAST_PROBABILITY = 1e-3


class ImageFront(BaseFeaturesExtractor):
    """Convolutions over the image that begins each slot of a history. The rest passes through."""

    def __init__(self, space: gym.spaces.Box, image_shape: tuple[int, ...], slots: int) -> None:
        self.shape, self.slots, self.pixels = image_shape, slots, math.prod(image_shape)
        super().__init__(space, _IMAGE_FEATURES + space.shape[0] - slots * self.pixels)
        blank = self._images(torch.zeros(1, slots, self.pixels))
        self.convolutions = convolutions(blank, _IMAGE_FEATURES)[0].append(nn.ReLU())

    def forward(self, history: Tensor) -> Tensor:
        slots = history.reshape(len(history), self.slots, -1)
        seen = self.convolutions(self._images(slots[..., : self.pixels]) / 255)
        return torch.cat([seen, slots[..., self.pixels :].flatten(1)], dim=1)

    def _images(self, pixels: Tensor) -> Tensor:
        """[batch, slots · channels, height, width]"""
        images = as_images(pixels, self.shape)
        return images.reshape(len(pixels), -1, *images.shape[2:])


class WithLogarithms(BaseFeaturesExtractor):
    """Probabilities and their logarithms.

    A belief of 0.97 and one of 0.995 look alike, but can call for different actions.
    """

    def __init__(self, space: gym.spaces.Box) -> None:
        super().__init__(space, 2 * space.shape[0])

    def forward(self, probabilities: Tensor) -> Tensor:
        return torch.cat([probabilities, torch.log(probabilities + _LEAST_PROBABILITY) / 2], dim=1)


def front_for(observations: gym.Space[Any], slots: int) -> dict[str, Any]:
    """The policy arguments that put convolutions before a history of images, if it is one."""
    if not is_image(observations):
        return {}
    arguments = {"image_shape": observations.shape, "slots": slots}
    return {"features_extractor_class": ImageFront, "features_extractor_kwargs": arguments}
