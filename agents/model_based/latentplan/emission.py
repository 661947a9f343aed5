"""Observations as networks read and predict them: some bits, and then some reals.

A category is one-hot. A real number is standardised, and has a bit for each of its atoms: exact
values that keep recurring, such as a flag's or a noiseless sensor's, which no density could fit.
An image is the reals of its embedding by an autoencoder, so that imagination draws no pixels.
"""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from pomdp_gym.core.arrays import Array

from ...networks.functions import sample_categorical, softmax
from ...networks.heads import BitGroups
from ...networks.images import ImageAutoencoder
from ..coding import ObservationCoder

# These three are in units of a number's spread.
_LEAST_DEVIATION = 0.002
_SQUASH_FROM = 3.0
_ATOM_RADIUS = 1e-4
_SPREAD_RATE = 0.002
_LEAST_ATOM_SHARE = 0.004
_LEAST_ATOM_COUNT = 8
_MOST_REALS_WITH_ATOMS = 32
_EMBEDDING_SIZE = 16
_IMAGES_PER_UPDATE = 64
# Without it, the few embeddings of a discrete world would have an unbounded density.
_EMBEDDING_NOISE = 0.2


class Emission(nn.Module):
    """Its parameters are, for each value of the latent z, a logit for z and one for each bit, and
    a mean and a width for each real.

    Attributes:
        size: the length of an observation's features.
        outputs: the number of parameters.
    """

    centre: Tensor
    spread: Tensor
    atoms: Tensor
    """[real, atom] Each atom's value."""
    radii: Tensor
    """[real, atom] How near a number must be to count as the atom; negative if there is none."""

    def __init__(self, coder: ObservationCoder, codes: int, atoms: int) -> None:
        super().__init__()
        self._coder = coder
        self.images: Any = nn.ModuleList(
            ImageAutoencoder(each, _EMBEDDING_SIZE) for each in coder.images
        )
        self.reals = coder.reals + _EMBEDDING_SIZE * len(self.images)
        atoms = 0 if self.images or self.reals > _MOST_REALS_WITH_ATOMS else atoms
        self.size = coder.feature_size - coder.reals + self.reals * (1 + atoms)
        self.bits = self.size - self.reals
        # A mixture of distributions over one category is no richer than one of them.
        self.codes = 1 if coder.symbols else codes
        self.outputs = self.codes * (1 + self.size + self.reals)
        self.groups = BitGroups(self.bits)
        self.register_buffer("centre", torch.zeros(self.reals))
        self.register_buffer("spread", torch.zeros(self.reals))
        self.register_buffer("atoms", torch.zeros(self.reals, atoms))
        self.register_buffer("radii", torch.full((self.reals, atoms), -1.0))

    def find_atoms(self, rows: Array) -> None:
        """Fix the atoms, from a sample of observations."""
        if not len(rows) or not self.atoms.numel():
            return
        for real, values in enumerate(rows[:, rows.shape[1] - self.reals :].T):
            values = np.sort(values)
            radius = _ATOM_RADIUS * float(np.abs(values - np.median(values)).mean())
            ends = np.searchsorted(values, values + radius, "right")
            counts = ends - np.searchsorted(values, values - radius)
            for slot in range(self.atoms.shape[1]):
                best = counts.argmax()
                if counts[best] >= max(_LEAST_ATOM_SHARE * len(values), _LEAST_ATOM_COUNT):
                    atom = float(np.median(values[ends[best] - counts[best] : ends[best]]))
                    self.atoms[real, slot], self.radii[real, slot] = atom, radius
                    counts[np.abs(values - atom) <= 2 * radius] = 0

    def adapt(self, rows: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        """Learn from some observations: their features, and the losses of any autoencoders."""
        flat, losses = rows.flatten(0, -2), {}
        if reals := self._coder.reals:
            values = self._coder.split(self._coder.features(flat))[-1]
            centre, spread = self.centre[:reals], self.spread[:reals]
            rate = torch.where(spread > 0, _SPREAD_RATE, 1.0)
            centre.lerp_(values.median(0).values, rate)
            spread.lerp_((values - centre).abs().mean(0), rate)
        for index, pixels in enumerate(self._coder.pixels(flat)):
            pixels = pixels[torch.randperm(len(pixels))[:_IMAGES_PER_UPDATE]]
            embeddings = _noisy(self.images[index](pixels))
            losses[f"image_{index}"] = self.images[index].loss(embeddings, pixels)
        features = self.features(rows, noisy=True)
        self.groups.adapt(features[..., : self.bits].flatten(0, -2))
        return features, losses

    @torch.no_grad()
    def features(self, rows: Tensor, *, noisy: bool = False) -> Tensor:
        features = self._coder.features(rows)
        if not self.reals:
            return features
        *bits, values = self._coder.split(features)
        for autoencoder, pixels in zip(self.images, self._coder.pixels(rows), strict=True):
            embeddings = autoencoder(pixels)
            values = torch.cat([values, _noisy(embeddings) if noisy else embeddings], -1)
        at_atoms = (values[..., None] - self.atoms).abs() <= self.radii
        return torch.cat([*bits, at_atoms.flatten(-2), self._standard(values)], -1)

    def log_likelihood(self, parameters: Tensor, features: Tensor) -> Tensor:
        """E_q[log p(o | z)] − KL(q ‖ p) at the exact posterior q, which is log Σ p(z) p(o | z)."""
        prior, logits, mean, width = self._split(self._by_code(parameters))
        bits, reals = torch.split(features[..., None, :], [self.bits, self.reals], -1)
        likelihood = self.groups.log_likelihood(logits, bits)
        if self.reals:
            deviation = _deviation(width)
            error = (reals - mean) / deviation
            density = -0.5 * error.square() - deviation.log() - 0.5 * math.log(2 * math.pi)
            likelihood = likelihood + (density * (1 - self._at_atoms(bits).sum(-1))).sum(-1)
        if self.codes == 1:
            return likelihood[..., 0]
        prior = prior[..., 0]
        return (prior + likelihood).logsumexp(-1) - prior.logsumexp(-1)

    def sample(self, parameters: Tensor, noise: Tensor) -> Tensor:
        """Features, given 1 + `size` uniform numbers. Reals are differentiable, for the actor."""
        if self.codes > 1:
            mixture = self._by_code(parameters)
            code = sample_categorical(softmax(mixture[..., 0]), noise[:, 0])
            parameters = mixture[torch.arange(len(mixture)), code]
        _, logits, mean, width = self._split(parameters)
        bits = self.groups.sample(logits, noise[:, 1 : 1 + self.bits])
        if not self.reals:
            return bits
        normal = torch.special.ndtri(noise[:, -self.reals :].clamp(1e-4, 1 - 1e-4))
        at_atoms = self._at_atoms(bits)
        atoms = self._standard((at_atoms * self.atoms).sum(-1))
        reals = torch.where(at_atoms.any(-1), atoms, mean + _deviation(width) * normal)
        return torch.cat([bits, reals], -1)

    def _by_code(self, parameters: Tensor) -> Tensor:
        return torch.unflatten(parameters, -1, (self.codes, -1))

    def _split(self, parameters: Tensor) -> list[Tensor]:
        return list(torch.split(parameters, [1, self.bits, self.reals, self.reals], -1))

    def _at_atoms(self, bits: Tensor) -> Tensor:
        return torch.unflatten(bits[..., self.bits - self.atoms.numel() :], -1, self.atoms.shape)

    def _standard(self, values: Tensor) -> Tensor:
        """Squashed far from the centre."""
        standard = (values - self.centre) / torch.where(self.spread > 0, self.spread, 1.0)
        return _SQUASH_FROM * (standard / _SQUASH_FROM).asinh()


def _deviation(width: Tensor) -> Tensor:
    return functional.softplus(width) + _LEAST_DEVIATION


def _noisy(embeddings: Tensor) -> Tensor:
    return embeddings + _EMBEDDING_NOISE * torch.randn_like(embeddings)
