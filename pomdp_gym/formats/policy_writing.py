"""Write pomdp-solve's .alpha and .pg files, and SARSOP's .policy files."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from xml.sax.saxutils import quoteattr

import numpy as np

from ..core.arrays import Floats
from ..core.checks import check_choice
from ..core.files import drafting
from ..core.model import Model
from .file_model import FileModel
from .policy import Policy, visible_index
from .policy_graph import IMPOSSIBLE, PolicyGraph, follow_policy

POLICY_SUFFIXES = (".alpha", ".pg", ".policy")


def write_policy(policy: Policy, path: str | os.PathLike[str]) -> None:
    """Write a policy in the format that the path's suffix names: .alpha, .pg or .policy.

    Node i of a .pg file belongs to vector i of the .alpha file. Values keep every digit.
    """
    suffix = policy_suffix(path)
    if suffix != ".pg":
        _write(path, _alpha_lines(policy) if suffix == ".alpha" else _xml_lines(policy))
    elif policy.model is None:
        raise ValueError("a policy graph needs the policy's model; give it to read_policy")
    else:
        graph = follow_policy(policy.model, [policy], repeats=True, whole=True)
        write_policy_graph(graph, policy.model, path)


def write_policy_graph(graph: PolicyGraph, model: Model, path: str | os.PathLike[str]) -> None:
    """Write a .pg file. For a model file, its columns are that file's own observations."""
    width = None
    if isinstance(model, FileModel) and model.visible_count == 1:
        width = model.file_observation_count

    def lines() -> Iterator[str]:
        for node, (action, successors) in enumerate(zip(*graph[:2], strict=True)):
            edges = ("-" if then == IMPOSSIBLE else str(then) for then in successors[:width])
            yield f"{node} {action}  {' '.join(edges)}\n"

    _write(path, lines())


def policy_suffix(path: str | os.PathLike[str]) -> str:
    """The path's suffix, if it is that of a policy file."""
    return check_choice("policy file suffix", Path(path).suffix.lower(), POLICY_SUFFIXES)


def _alpha_lines(policy: Policy) -> Iterator[str]:
    for action, vector in zip(policy.actions, policy.vectors, strict=True):
        yield f"{action}\n{_spell(vector)}\n\n"


def _xml_lines(policy: Policy) -> Iterator[str]:
    model = policy.model
    visible = np.zeros(policy.state_count, np.int64) if model is None else visible_index(model)
    by_visible = np.argsort(visible, kind="stable").reshape(visible.max() + 1, -1)
    pieces = [(each, group) for each in policy.sets for group in np.unique(visible[each.states])]
    pieces.sort(key=lambda piece: piece[1])
    name = "" if model is None else Path(getattr(model, "path", model.name)).name
    yield '<?xml version="1.0" encoding="ISO-8859-1"?>\n'
    yield f'<Policy version="0.1" type="value" model={quoteattr(name)}>\n'
    yield (
        f'<AlphaVector vectorLength="{by_visible.shape[1]}" numObsValue="{len(by_visible)}" '
        f'numVectors="{sum(len(each.actions) for each, _ in pieces)}">\n'
    )
    for each, group in pieces:
        inside = visible[each.states] == group
        places = by_visible[group].searchsorted(each.states[inside])
        vector = np.full(by_visible.shape[1], policy.floor)
        for action, vector[places] in zip(each.actions, each.values[inside].T, strict=True):
            yield f'<Vector action="{action}" obsValue="{group}">{_spell(vector)} </Vector>\n'
    yield "</AlphaVector> </Policy>\n"


def _spell(vector: Floats) -> str:
    return " ".join(map(repr, vector.tolist()))


def _write(path: str | os.PathLike[str], lines: Iterable[str]) -> None:
    with (
        drafting(path) as draft,
        draft.open("w", encoding="ascii", errors="xmlcharrefreplace", newline="\n") as file,
    ):
        file.writelines(lines)
