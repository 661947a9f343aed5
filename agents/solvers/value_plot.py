"""Draw a value function between two states."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from pomdp_gym.core.arrays import Floats, Integers
from pomdp_gym.core.checks import check_integer
from pomdp_gym.core.model import Model
from pomdp_gym.core.names import Numbered
from pomdp_gym.formats.policy import Policy
from pomdp_gym.formats.spelling import Names

from .plotting import MUTED, canvas, hue, label

MAX_FAINT_LINES = 60


def plot_values(
    model: Model, policy: Policy, states: Sequence[int | str] | None, axes: Axes | None
) -> Figure:
    """Each vector as a line, and their maximum coloured by its action."""
    pair = two_states(model, states)
    ends, actions = _lines(policy, pair)
    best, edges = _upper_envelope(ends)
    figure, axes = canvas(axes, 7, 4.4)
    for line in best[:: 1 + len(best) // MAX_FAINT_LINES]:
        axes.plot([0, 1], ends[line], color=hue(actions[line]), linewidth=0.7, alpha=0.45)
    spans = np.stack([edges[:-1], edges[1:]], axis=1)
    heights = ends[best, :1] + np.diff(ends[best]) * spans
    for line, span, height in zip(best, spans, heights, strict=True):
        axes.plot(span, height, color=hue(actions[line]), linewidth=3, solid_capstyle="round")
    changes = 1 + np.flatnonzero(np.diff(actions[best]))
    for first, end in zip([0, *changes], [*changes, len(best)], strict=True):
        axes.axvspan(edges[first], edges[end], color=hue(actions[best[first]]), alpha=0.07, lw=0)
    if 0 < len(changes) <= 6:
        top = axes.secondary_xaxis("top")
        top.set_xticks(edges[changes], [f"{edge:.3f}" for edge in edges[changes]], color=MUTED)

    low, high = heights.min(), heights.max()
    margin = (high - low) or abs(high) or 1.0
    first_name, second_name = (
        label(model.describe_state(row), 40) for row in model.states_at(pair)
    )
    axes.set(
        xlim=(0, 1),
        ylim=(low - 0.4 * margin, high + 0.12 * margin),
        xlabel=f"probability of {first_name}, against {second_name}",
        ylabel="value",
        title=f"{label(model.name, 40)}: the value of each belief",
    )
    shown = np.unique(actions[best])
    keys = [Line2D([], [], color=hue(action), linewidth=3) for action in shown]
    names = [" " + label(model.describe_action(action)) for action in shown]
    axes.legend(keys, names, loc="upper center", ncols=min(len(shown), 4), frameon=False)
    return figure


def two_states(model: Model, states: Sequence[int | str] | None) -> Integers:
    """The indices of the chosen states; by default the model's only two, or its start's."""
    tables = model.tables
    if states is None:
        pair = np.arange(2) if tables.state_count == 2 else np.flatnonzero(tables.start)
        if len(pair) != 2:
            raise ValueError(
                f"the value function is drawn between two states, and {model.name} has "
                f"{tables.state_count:,}; name two, or draw the policy graph"
            )
        return pair
    if isinstance(states, str) or len(states) != 2 or states[0] == states[1]:
        raise ValueError(f"states must be two different states, not {states!r}")
    names = Names("state", model.state_names or Numbered(tables.state_count))
    return np.array(
        [
            names.index(state)
            if isinstance(state, str)
            else check_integer("a state's index", state, 0, tables.state_count - 1)
            for state in states
        ]
    )


def _lines(policy: Policy, pair: Integers) -> tuple[Floats, Integers]:
    """[vectors, 2] The value of each vector at the plot's left and right edges, and its action."""
    spanning = [each for each in policy.sets if np.isin(pair, each.states).all()]
    if not spanning:
        raise ValueError("no vector spans both states, since an agent can always tell them apart")
    ends = [each.values[each.states.searchsorted(pair[::-1])].T for each in spanning]
    return np.concatenate(ends), np.concatenate([each.actions for each in spanning])


def _upper_envelope(ends: Floats) -> tuple[Integers, Floats]:
    """The lines that are highest from left to right, and the places where they take over."""
    slopes = ends[:, 1] - ends[:, 0]
    best, edges = [int(np.lexsort((slopes, ends[:, 0]))[-1])], [0.0]
    while len(steeper := np.flatnonzero(slopes > slopes[best[-1]])):
        crossings = (ends[best[-1], 0] - ends[steeper, 0]) / (slopes[steeper] - slopes[best[-1]])
        first = np.lexsort((-slopes[steeper], crossings))[0]
        if crossings[first] >= 1:
            break
        best.append(int(steeper[first]))
        edges.append(max(float(crossings[first]), edges[-1]))
    return np.array(best), np.array([*edges, 1.0])
