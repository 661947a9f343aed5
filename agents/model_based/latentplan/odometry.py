"""How a view of a grid turns and shifts with each action, learned from consecutive views.

A place is a complex number: its row and column, counted from the middle of the view. So a motion is
`turn * place + shift`, which gives each cell of the next view its place in the last one.
"""

from itertools import product
from typing import NamedTuple

import numpy as np

from pomdp_gym.core.arrays import Array, Bools, Integers

from ..replay import Rows

UNKNOWN = 0
"""The tile of a cell that is hidden, or unlike any that has been seen."""
MOST_TILES, LONGEST_SIDE = 32, 15
TURNS = np.array([1, 1j, -1, -1j])
MISMATCH = np.log(0.02)
"""The log-probability that a cell shows another tile when it is seen again."""
_PAIRS = 256
_LEAST_OVERLAP = 1 / 8
_PRIOR_TRIES = 0.2
# So a rare reward counts for less, in placing a gate, than the walls that block an action.
_REWARD_SPREADS = 25


class Odometry(NamedTuple):
    """What each action does. That depends on the tile in one cell of the view: its gate."""

    palette: Array
    """[tile, channel] How each tile looks."""
    motions: Integers
    """[action, 3] The quarter turns, and the shift's rows and columns."""
    gates: Integers
    """[action] An index into the flat view."""
    tries: Array
    """[action, tile at the gate], as are the rest."""
    moving: Array
    """The probability that the motion happens."""
    reward: Array
    going_on: Array

    @property
    def advances(self) -> Bools:
        """[action] Whether it steps into its gate, without turning."""
        return np.asarray((self.motions[:, 0] == 0) & self.motions.any(1))

    @classmethod
    def still(cls, actions: int, channels: int) -> "Odometry":
        motions, zeros = np.zeros((actions, 3), np.int64), np.zeros((actions, 1))
        gates = np.zeros(actions, np.int64)
        return cls(np.zeros((1, channels)), motions, gates, zeros, zeros, zeros, zeros + 1)


def places(shape: tuple[int, ...]) -> Array:
    """[cell] Those of a grid, flat."""
    rows, columns = np.indices(shape).reshape(2, -1)
    return np.asarray(rows - shape[0] // 2 + 1j * (columns - shape[1] // 2))


def cells_at(wanted: Array, shape: tuple[int, ...]) -> Integers:
    """The flat index of each place in a grid, or −1 outside it."""
    row, column = wanted.real + shape[0] // 2, wanted.imag + shape[1] // 2
    inside = (row >= 0) & (row < shape[0]) & (column >= 0) & (column < shape[1])
    return np.where(inside, row * shape[1] + column, -1).astype(np.int64)


def moved(motion: Integers, start: Array) -> Array:
    return np.asarray(TURNS[motion[0]] * start + motion[1] + 1j * motion[2])


def tiles_of(looks: Array, palette: Array) -> Integers:
    """From each cell's channels, which come last."""
    return np.asarray((_keys(looks)[..., None] == _keys(palette)).argmax(-1))


def conflicts(earlier: Array, later: Array) -> Array:
    """[row] How many cells are known in both, and hold different tiles."""
    return np.asarray(((earlier != later) & (earlier != UNKNOWN) & (later != UNKNOWN)).sum(1))


def count_tiles(looks: Array) -> int:
    return len(np.unique(_keys(looks)))


def fit(looks: Array, rows: Rows[Array], actions: int) -> tuple[Odometry, float]:
    """Given the replay's views as [time, environment, row, column, channel].

    Returns:
        The odometry, and how far it explains the views: the agreement between overlapping cells,
        where 0 is chance and 1 is perfect (Cohen's kappa).
    """
    shape, looks = looks.shape[2:4], looks.reshape(*looks.shape[:2], -1, looks.shape[-1])
    palette = _palette(looks)
    stepped = ~rows.first[1:]
    tiles = np.array([tiles_of(each, palette) for each in looks], np.int16)
    before, after = tiles[:-1][stepped], tiles[1:][stepped]
    action, reward, ended = (x[1:][stepped] for x in (rows.action, rows.reward, rows.terminated))
    changed = (before != after).any(1)
    pairs = [np.flatnonzero(changed & (action == each))[-_PAIRS:] for each in range(actions)]
    for motions, hiding, agreement in _motions(
        [(before[x], after[x]) for x in pairs], shape, palette
    ):
        # The hiding tile becomes the unknown one.
        kept = np.arange(len(palette)) != hiding
        kept[UNKNOWN] = False
        renamed, effects = np.cumsum(kept, dtype=np.int16) * kept, []
        for each, motion in enumerate(motions):
            taken = action == each
            views = renamed[before[taken]], renamed[after[taken]]
            sources = cells_at(moved(motion, places(shape)), shape)
            evidence = _mismatches(*views, np.arange(len(sources))) - _mismatches(*views, sources)
            steps = views[0], evidence * ~ended[taken], reward[taken], ended[taken]
            effects.append(_effects(*steps, 1 + kept.sum()))
        tables = map(np.array, zip(*effects, strict=True))
        found = Odometry(np.vstack([palette[hiding], palette[kept]]), motions, *tables)
        # A tile that gets in the agent's way is a thing that moves, and does not mean "hidden".
        if hiding == UNKNOWN or not found.tries[found.advances, UNKNOWN].any():
            return found, agreement
    raise AssertionError("hiding no tile is always among the candidates")


def _keys(looks: Array) -> Array:
    """A number for each distinct look. Small integer weights keep the sums exact."""
    return np.asarray(looks @ np.round(2**24 * np.sqrt(2 + np.pi * np.arange(looks.shape[-1]))))


def _palette(looks: Array) -> Array:
    """The commonest tiles. One that stays in one cell of every view is the agent's own picture."""
    keys = _keys(looks).reshape(-1, looks.shape[2])
    distinct, first, counts = np.unique(keys, return_index=True, return_counts=True)
    own = np.isin(distinct, keys[0, (keys == keys[0]).all(0)]) & (counts == len(keys))
    commonest = [each for each in np.argsort(-counts) if not own[each]][:MOST_TILES]
    flat = looks.reshape(-1, looks.shape[-1])
    return np.vstack([np.full(flat.shape[1], flat.min() - 1), flat[first[commonest]]])


def _motions(
    pairs: list[tuple[Array, Array]], shape: tuple[int, ...], palette: Array
) -> list[tuple[Integers, int, float]]:
    """Each action's likeliest motion and their agreement, for each tile that may mean "hidden".

    The best come first. Hiding a tile must halve the disagreement to come before hiding none.
    """
    reach, tiles = sorted(range(1 - max(shape), max(shape)), key=abs), len(palette)
    candidates = np.array([*product(range(len(TURNS)), reach, reach)])
    sources = np.array([cells_at(moved(each, places(shape)), shape) for each in candidates])
    overlapping = (sources >= 0).mean(1) >= _LEAST_OVERLAP
    candidates, sources = candidates[overlapping], sources[overlapping]
    # [action, candidate, tile before, tile after]
    counts = np.array([[_confusion(*pair, each, tiles) for each in sources] for pair in pairs])
    same, found = np.eye(tiles, dtype=bool), []
    for hiding in range(tiles):
        shown = ~np.isin(np.arange(tiles), [UNKNOWN, hiding])
        both, usual = np.outer(shown, shown), counts[:, 0].sum((0, 1)) * shown + 1
        # The log-likelihood ratio of copying each cell to drawing it afresh.
        ratios = both * np.where(same, np.log(usual.sum() / usual), MISMATCH)
        best = np.tensordot(counts, ratios.astype(np.float32)).argmax(1)
        confusion = both * counts[np.arange(len(best)), best][best > 0].sum(0, dtype=float)
        total = max(confusion.sum(), 1)
        by_chance = confusion.sum(0) @ confusion.sum(1) / total
        agreement = (confusion.trace() - by_chance) / max(total - by_chance, 1)
        found.append((candidates[best], hiding, float(agreement)))
    return sorted(found, key=lambda each: (1 - each[2] + 1e-4) * (1 + (each[1] != UNKNOWN)))


def _confusion(before: Array, after: Array, sources: Integers, tiles: int) -> Array:
    both = before[:, sources[sources >= 0]] * tiles + after[:, sources >= 0]
    return np.bincount(both.ravel(), minlength=tiles**2).reshape(tiles, tiles).astype(np.float32)


def _mismatches(before: Array, after: Array, sources: Integers) -> Array:
    return conflicts(before[:, sources[sources >= 0]], after[:, sources >= 0])


def _effects(
    views: Array, evidence: Array, rewards: Array, ended: Bools, tiles: int
) -> tuple[int, Array, Array, Array, Array]:
    """One action's gate and tables. The evidence that it moved is 0 where the views cannot tell."""
    told = evidence != 0
    fits = []
    for gate, tile in enumerate(views.T):
        moving, missed_moves = _means(tile[told], evidence[told] > 0, tiles, 1.0)
        reward, missed_rewards = _means(tile, rewards, tiles, 0.0)
        going_on, missed_endings = _means(tile, ~ended, tiles, 1.0)
        spread = rewards.var() if len(rewards) else 0.0
        error = missed_moves + missed_endings + missed_rewards / (_REWARD_SPREADS * spread or 1)
        fits.append((error, (gate, np.bincount(tile, minlength=tiles), moving, reward, going_on)))
    return min(fits, key=lambda fit: fit[0])[1]


def _means(tile: Array, values: Array, tiles: int, default: float) -> tuple[Array, float]:
    """The mean value at each tile, which is the mean of all if none; and the squared error."""
    sums = np.bincount(tile, values, tiles) + _PRIOR_TRIES * (
        values.mean() if len(tile) else default
    )
    means = sums / (np.bincount(tile, minlength=tiles) + _PRIOR_TRIES)
    return means, float(np.square(means[tile] - values).sum())
