"""A picture of a categorical or grid latent, with beliefs and plans."""

from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from scipy.sparse.csgraph import shortest_path
from torch import Tensor

from pomdp_gym.core.arrays import Array

from .categorical import CategoricalModel
from .grid import MAP, GridModel
from .odometry import moved
from .values import Behaviour

_PANELS, _PLAN_STEPS, _MAP_PLAN_STEPS = 4, 6, 10
_BLUE = "#0072B2"
# The unknown tile, and the two commonest.
_COMMON_TILES = ["white", "#DDDDDD", "#555555"]
_LIKELY = 0.2


def draw(
    model: CategoricalModel | GridModel, behaviour: Behaviour, episode: Sequence[Tensor], path: Path
) -> None:
    """A panel for each of a few steps, given the belief on each step of an episode."""
    figure = Figure(figsize=(10, 8), dpi=110, layout="constrained")
    times = np.unique(np.linspace(0, len(episode) - 1, _PANELS).round().astype(int))
    for panel, time in enumerate(times):
        axes = figure.add_subplot(2, 2, panel + 1, xticks=[], yticks=[])
        if isinstance(model, GridModel):
            title = "The map (a colour for each tile), the view (blue) and the plan (orange)"
            actions = _draw_map(axes, model, behaviour, episode[time])
        else:
            title = f"{model.hmm.states} learned states (grey), likely transitions, "
            title += "the belief (blue) and the plan (orange)"
            actions = _draw_states(axes, model, behaviour, episode[time])
        axes.set_title(f"Step {time}: plans actions {', '.join(map(str, actions))}")
    figure.suptitle(title)
    figure.savefig(path)


def _draw_states(
    axes: Axes, model: CategoricalModel, behaviour: Behaviour, belief: Tensor
) -> list[int]:
    linked = (model.going_on[..., None] * model.hmm.transition).max(0) > _LIKELY
    places, weights = _layout(linked), belief[0, : model.hmm.states].numpy(force=True)
    links = list(places[np.argwhere(linked)])
    axes.add_collection(LineCollection(links, colors="#DDDDDD", linewidths=0.6, zorder=0))
    axes.scatter(places[:, 0], places[:, 1], s=12, color="#888888")
    axes.scatter(places[:, 0], places[:, 1], s=700 * weights, color=_BLUE, alpha=0.6, linewidths=0)
    actions, states = _plan(model, behaviour, belief)
    _draw_route(axes, places[[int(weights.argmax()), *states]])
    return actions


def _draw_map(axes: Axes, model: GridModel, behaviour: Behaviour, belief: Tensor) -> list[int]:
    """The plan is what the policy would do if it saw nothing new."""
    tiles = model.parts(belief.numpy(force=True))["tiles"].reshape(MAP).astype(int)
    colours = np.vstack([to_rgba_array(_COMMON_TILES), colormaps["tab10"](range(2, 10))] * 3)
    axes.imshow(colours[tiles])
    middle = MAP[0] // 2 + 1j * (MAP[1] // 2)
    low, high = middle + model.view[[0, -1]] + np.array([-0.5 - 0.5j, 0.5 + 0.5j])
    size = high - low
    axes.add_patch(Rectangle((low.imag, low.real), size.imag, size.real, fill=False, ec=_BLUE))

    actions, motions = [], []
    for _ in range(_MAP_PLAN_STEPS):
        action = behaviour.policy(model.features(belief))
        actions.append(int(action))
        if model.would_move(model.parts(belief.numpy(force=True))["tiles"])[0, actions[-1]]:
            motions.append(model.odometry.motions[actions[-1]])
        _, continuing, belief = model.imagine(belief, action, model.noise(belief))
        if continuing < 0.5:
            break
    route = np.array([model.own_place])
    for motion in reversed(motions):
        route = np.append(model.own_place, moved(motion, route))
    route += middle
    _draw_route(axes, np.stack([route.imag, route.real], 1))
    rows, columns = np.nonzero(tiles)
    shown = np.hstack([rows + 1j * columns, route, low, high])
    axes.set(
        xlim=(shown.imag.min() - 1, shown.imag.max() + 1),
        ylim=(shown.real.max() + 1, shown.real.min() - 1),
    )
    axes.set_aspect("equal", "box")
    return actions


def _draw_route(axes: Axes, points: Array) -> None:
    for start, end in pairwise(points):
        axes.annotate("", end, start, arrowprops={"arrowstyle": "->", "color": "#D55E00", "lw": 2})


def _plan(
    model: CategoricalModel, behaviour: Behaviour, belief: Tensor
) -> tuple[list[int], list[int]]:
    """The policy's actions and the likeliest states, if each observation is the likeliest one."""
    actions, states = [], []
    for _ in range(_PLAN_STEPS):
        action = behaviour.policy(model.features(belief))
        actions.append(int(action))
        prior = model.predict(belief.numpy(force=True), np.array(actions[-1:]))[0]
        if prior.sum() < 0.5:
            break
        sensor = model.symbol_sensor[actions[-1] % (len(model.hmm.sensor) - 1)]
        row = torch.from_numpy(model.row(int((prior @ sensor).argmax()))).to(belief)
        belief = model.observe(
            belief, action, row[None], torch.zeros_like(action, dtype=torch.bool)
        )
        states.append(int(belief[0, : model.hmm.states].argmax()))
    return actions, states


def _layout(linked: Array) -> Array:
    """[state, 2] Classical multidimensional scaling of the number of steps between states."""
    steps = shortest_path(linked, directed=False, unweighted=True)
    squares = (
        np.minimum(steps, steps[np.isfinite(steps)].max() / 2 + 1, where=np.isinf(steps), out=steps)
        ** 2
    )
    centred = squares - squares.mean(0) - squares.mean(1)[:, None] + squares.mean()
    sizes, directions = np.linalg.eigh(np.pad(-centred / 2, (0, 1)))
    places = directions[:-1, -2:][:, ::-1] * np.sqrt(sizes[-2:][::-1].clip(0))
    # States with the same neighbours would hide each other.
    return np.asarray(places + np.random.default_rng(0).normal(0, 0.08, places.shape))
