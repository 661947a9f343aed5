"""Read pomdp-solve's .alpha and .pg files, and SARSOP's .policy files."""

import os
import re
import warnings
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..core.arrays import Floats, Integers
from ..core.distributions import ModelWarning
from ..core.loading import model_of
from ..core.model import Model
from .classic import BEFORE_START, ENDED, ClassicModel
from .policy import Policy, VectorSet, visible_index, whole_vectors
from .policy_graph import IMPOSSIBLE, PolicyGraph, is_optimal, node_values
from .source import NUMBER, Source, file_path
from .spelling import Names, quote
from .xml_tree import Element, parse_xml

MAX_BYTES = 2**31

_INDEX = re.compile(r"[0-9]{1,18}(\.0*)?")
_GRAPH_SUFFIX = r"\.pg(?=(\.txt)?(\.gz)?$)"
# pomdp-solve alone puts two spaces after the action, and one after each successor.
_POMDP_SOLVE_GRAPH = re.compile(r"(\d+ \d+  ([\dX-]+ )+(\n+|\Z))+")
_PLANE = re.compile(r"\{([^{}]*)\}")
_SEPARATORS = re.compile(r"[\s,;]+")


class _Vector(NamedTuple):
    """A vector as a file gives it."""

    line: int
    action: str
    values: Floats
    visible: int | None = None
    """The joint value of the fully observed variables, if the vector spans only the others."""
    places: Integers | None = None
    """Which states the values are for, if not all."""


def read_policy(path: str | os.PathLike[str], model: Any = None) -> Policy:
    """Read an .alpha, .policy or .pg file, gzipped or not.

    The vectors of a .pg file are computed: they are what its controller earns. A policy for the
    file that `write_pomdp` made of a model can be read for the model itself.

    Args:
        model: the model or environment to check the policy against. It is needed for a .pg file,
            for actions given by name, and for vectors that leave out fully observed variables.

    Raises:
        ModelFileError: a ValueError that names the file, the line and the cause.
    """
    source, model = _open(path), None if model is None else model_of(model)
    if re.search(f"(?i){_GRAPH_SUFFIX}", source.path):
        if model is None:
            raise source.error(None, "a graph's values need its model")
        return _graph_policy(source, model)
    text = source.read_text()
    if re.match(r"\s*<", text):
        found = list(_xml_vectors(parse_xml(source, text)))
    elif "=>" in (text := re.sub(r"#.*", "", text)):
        found = list(_planes(source, text))
    else:
        found = list(_plain_vectors(source, text, model))
    if not found:
        raise source.error(None, "the file holds no vectors")
    return _assemble(source, found if model is None else _without_added_states(found, model), model)


def read_policy_graph(path: str | os.PathLike[str], model: Any = None) -> PolicyGraph:
    """Read a .pg file, and check it against a model or environment if one is given."""
    source = _open(path)
    rows = list(_rows(re.sub(r"#.*", "", source.read_text())))
    if not rows:
        raise source.error(None, "the file holds no nodes")
    first_line, width = rows[0][0], len(rows[0][1]) - 2
    if width < 1:
        cause = "expected a node, an action and a successor for each observation"
        raise source.error(first_line, cause)
    model = None if model is None else model_of(model)
    actions, successors = np.full(len(rows), IMPOSSIBLE), np.full((len(rows), width), IMPOSSIBLE)
    for line, words in rows:
        if len(words) != width + 2:
            raise source.error(line, f"expected {width + 2} entries, not {len(words)}")
        node = _index(source, line, words[0], "node", len(rows))
        if actions[node] != IMPOSSIBLE:
            raise source.error(line, f"node {node} is given twice")
        actions[node] = _action(source, line, words[1], model)
        for observation, word in enumerate(words[2:]):
            if word.upper() not in ("-", "X", "–"):
                successors[node, observation] = _index(source, line, word, "node", len(rows))
    if model is not None:
        successors = _by_observation(source, first_line, successors, model)
    return PolicyGraph(actions, successors)


def _open(path: str | os.PathLike[str]) -> Source:
    return Source(file_path(path, "policy"), MAX_BYTES, max_entries=2**28)


def _graph_policy(source: Source, model: Model) -> Policy:
    """What a graph's controller earns, unless pomdp-solve wrote the graph before it converged.

    Its successors are then the vectors of the iteration before, which are in neither file.
    """
    graph = read_policy_graph(source.path, model)
    is_pomdp_solves = _POMDP_SOLVE_GRAPH.fullmatch(source.read_text())
    try:
        vectors = whole_vectors(node_values(graph, model), graph.actions)
        policy = Policy([vectors], model.tables.state_count, model)
        if not is_pomdp_solves or is_optimal(policy, model):
            return policy
    except ValueError:
        if not is_pomdp_solves:
            raise
    cause = "pomdp-solve wrote this graph for a finite horizon or another model, or stopped early"
    beside = re.sub(f"(?i){_GRAPH_SUFFIX}", ".alpha", source.path)
    if Path(beside).is_file():
        policy = read_policy(beside, model)
        if np.array_equal(policy.actions, graph.actions):
            warnings.warn(f"{source.path}: {cause}; read {beside}", ModelWarning, stacklevel=3)
            return policy
    raise source.error(None, f"{cause}, so it is no controller; read the .alpha file instead")


def _by_observation(source: Source, line: int, given: Integers, model: Model) -> Integers:
    """[nodes, O] A graph's successors. A file may leave out last ones that come only at an end."""
    tables, width = model.tables, given.shape[1]
    if tables.sensor is None:
        raise source.error(None, f"{model.name} does not list its observations, as a graph needs")
    count = tables.sensor.shape[1]
    needed = 1 + tables.sensor[np.unique(tables.sensor_row[~tables.terminates])].indices.max(
        initial=0
    )
    columns = ClassicModel(tables, model.discount or 1).symbols
    # `write_pomdp` leaves out the observations seen only at reset, which have no successors here.
    left_out = np.setdiff1d(np.arange(width), columns)
    is_native = needed <= width <= count
    if width != len(columns) or (is_native and (given[:, left_out] == IMPOSSIBLE).all()):
        if not is_native:
            raise _misfit(source, line, f"{width} observations", f"{model.name} has {needed}")
        columns = np.arange(width)
    successors = np.full((len(given), count + 1), IMPOSSIBLE)
    successors[:, columns] = given
    return successors[:, :count]


def _without_added_states(found: list[_Vector], model: Model) -> list[_Vector]:
    """The vectors for a model, if these are for the file that `write_pomdp` makes of it."""
    tables = model.tables
    count, lengths = tables.state_count, {len(each.values) for each in found}
    if tables.sensor is None or max(lengths) <= count or any(v.places is not None for v in found):
        return found
    classic = ClassicModel(tables, model.discount or 1)
    if lengths != {classic.state_count}:
        return found
    # No plan earns anything after the end, so such a vector is for some other model.
    if classic.added_states[0] == ENDED and any(each.values[count] > 1e-6 for each in found):
        return found
    scale = model.discount if BEFORE_START in classic.added_states else 1
    return [each._replace(values=scale * each.values[:count]) for each in found]


def _rows(text: str) -> Iterator[tuple[int, list[str]]]:
    for line, row in enumerate(text.split("\n"), 1):
        if words := [word for word in _SEPARATORS.split(row) if word]:
            yield line, words


def _plain_vectors(source: Source, text: str, model: Model | None) -> Iterator[_Vector]:
    """An action on one line and its values on the next, or a table with a row for each vector."""
    rows = list(_rows(text))
    if rows and len(rows[0][1]) > 1:
        size = None if model is None else model.tables.state_count
        for line, words in rows:
            if len(words) == size and NUMBER.fullmatch(words[0]) and not _INDEX.fullmatch(words[0]):
                raise source.error(line, "each vector needs its action first, and this has none")
            yield _Vector(line, words[0], _numbers(source, line, words[1:]))
        return
    position = 0
    while position < len(rows):
        line, words = rows[position]
        if len(words) != 1:
            raise source.error(line, f"expected an action alone, not {quote(' '.join(words))}")
        if position + 1 == len(rows):
            raise source.error(line, "the file ends before this action's values")
        end = position + 2
        # Long vectors may be wrapped: a line of several numbers cannot be an action.
        while end < len(rows) and rows[end][0] == rows[end - 1][0] + 1:
            if len(rows[end][1]) == 1 and not re.fullmatch(r"-?[0-9]*\.[0-9e+-]+", rows[end][1][0]):
                break
            end += 1
        parts = [_numbers(source, *row) for row in rows[position + 1 : end]]
        yield _Vector(line, words[0], np.concatenate(parts))
        position = end


def _xml_vectors(root: Element) -> Iterator[_Vector]:
    if root.tag != "policy":
        raise root.error(f"expected a <Policy>, not <{root.written}>")
    source, listing = root.source, root.one("AlphaVector")
    listing.allow("Vector", "SparseVector")
    length = _index(source, listing.line, listing.attribute("vectorLength"), "vectorLength", None)
    groups = listing.attributes.get("numobsvalue", "1")
    group_count = _index(source, listing.line, groups, "numObsValue", None)
    source.check_entries(listing.line, length * len(listing.children), "the vectors")
    promised = listing.attributes.get("numvectors", str(len(listing.children)))
    if _index(source, listing.line, promised, "numVectors", None) != len(listing.children):
        raise listing.error(f"numVectors is {promised}, but {len(listing.children)} follow")
    for element in listing.children:
        if element.tag == "vector":
            values = _numbers(source, element.line, element.words())
            if len(values) != length:
                raise element.error(f"expected {length} values, not {len(values)}")
        else:
            element.allow("Entry")
            words = [word for entry in element.children for word in entry.words()]
            places, given = _entries(source, element.line, words, length)
            values = np.zeros(length)
            values[places] = given
        group = element.attributes.get("obsvalue", "0")
        visible = _index(source, element.line, group, "obsValue", group_count)
        action = element.attribute("action")
        yield _Vector(element.line, action, values, visible if group_count > 1 else None)


def _planes(source: Source, text: str) -> Iterator[_Vector]:
    """The layout of ZMDP and early SARSOP, whose vectors hold only for the states they list."""
    line, read, count = 1, 0, 0
    for plane in _PLANE.finditer(text):
        line += text.count("\n", read, plane.start())
        read, count = plane.start(), count + 1
        action = re.search(r"(?i)action\s*=>\s*([^\s,]+)", plane[1])
        entries = re.search(r"(?i)\bentries\s*=>\s*\[([^\]]*)\]", plane[1])
        if action is None or entries is None:
            raise source.error(line, "a plane needs `action =>` and `entries => [...]`")
        group = re.search(r"(?i)observed\s+state\s+val\s*=>\s*([^\s,]+)", plane[1])
        visible = None if group is None else _index(source, line, group[1], "observed value", None)
        places, values = _entries(source, line, entries[1].replace(",", " ").split(), None)
        yield _Vector(line, action[1], values, visible, places)
    promised = re.search(r"(?i)numPlanes\s*=>\s*([0-9]{1,18})", text)
    if promised and int(promised[1]) != count:
        raise source.error(None, f"numPlanes is {promised[1]}, but {count} follow")


def _entries(
    source: Source, line: int, words: Sequence[str], length: int | None
) -> tuple[Integers, Floats]:
    """Pairs of an index and a value, in the order of the indices."""
    indices = np.array([_index(source, line, word, "index", length) for word in words[::2]], int)
    if len(words) % 2 or len(set(indices)) < len(indices) or not (words or length):
        raise source.error(line, "expected entries of an index and a value, each index once")
    order = np.argsort(indices)
    return indices[order], _numbers(source, line, words[1::2])[order]


def _assemble(source: Source, found: Sequence[_Vector], model: Model | None) -> Policy:
    """Gather the vectors by the states that they span."""
    if model is not None:
        count, visible = model.tables.state_count, visible_index(model)
    elif any(vector.visible for vector in found):
        raise source.error(None, "the vectors leave out fully observed variables; give the model")
    else:
        count = max(len(v.values) if v.places is None else int(v.places[-1]) + 1 for v in found)
        source.check_count(None, count, "states")
        visible = np.zeros(count, np.int64)
    by_visible = np.argsort(visible, kind="stable").reshape(visible.max() + 1, -1)
    flat = not any(vector.visible for vector in found)
    name, everything = "the longest vector" if model is None else model.name, np.arange(count)

    gathered: dict[bytes, list[tuple[Floats, int]]] = defaultdict(list)
    for line, action, values, group, places in found:
        if not flat and (group or 0) >= len(by_visible):
            has = f"{name} has {len(by_visible):,}"
            raise _misfit(source, line, f"over {group:,} fully observed values", has)
        states = everything if flat else by_visible[group or 0]
        size = len(values) if places is None else max(len(states), int(places[-1]) + 1)
        if size != len(states):
            kind = "states" if flat else "hidden states"
            raise _misfit(source, line, f"{size:,} {kind}", f"{name} has {len(states):,}")
        spanned = states if places is None else states[places]
        gathered[spanned.tobytes()].append((values, _action(source, line, action, model)))
    sets = []
    for key, members in gathered.items():
        columns, actions = zip(*members, strict=True)
        sets.append(
            VectorSet(np.frombuffer(key, np.int64), np.stack(columns, 1), np.array(actions))
        )
    return Policy(sets, count, model)


def _misfit(source: Source, line: int, stated: str, actual: str) -> ValueError:
    return source.error(
        line,
        f"this policy is for {stated}, but {actual}; give the model that it was solved for, "
        "or solve this one with `pomdp-gym solve`",
    )


def _action(source: Source, line: int, word: str, model: Model | None) -> int:
    if _INDEX.fullmatch(word):
        action = _index(source, line, word, "action", None)
        if model is not None and action >= model.tables.action_count:
            has = f"{model.name} has {model.tables.action_count}"
            raise _misfit(source, line, f"at least {action + 1} actions", has)
        return action
    if model is None or model.action_names is None:
        raise source.error(
            line, f"expected an action's number, not {quote(word)}; names need a model"
        )
    try:
        return Names("action", model.action_names).index(word)
    except ValueError as error:
        raise source.error(line, str(error)) from None


def _index(source: Source, line: int, word: str, kind: str, count: int | None) -> int:
    index = int(word.partition(".")[0]) if _INDEX.fullmatch(word) else None
    if index is None or (count is not None and index >= count):
        allowed = "a whole number" if count is None else f"a whole number below {count:,}"
        raise source.error(line, f"{kind} must be {allowed}, not {quote(word)}")
    return index


def _numbers(source: Source, line: int, words: Sequence[str]) -> Floats:
    values = np.array([float(word) if NUMBER.fullmatch(word) else np.nan for word in words])
    if not np.isfinite(values).all():
        word = words[int(np.isfinite(values).argmin())]
        raise source.error(line, f"expected a finite number, not {quote(word)}")
    return values
