"""Read Cassandra's .pomdp format: its statements, declarations and start distribution."""

import json
import re
from collections.abc import Sequence

import numpy as np

from ..core.arrays import Array, Integers
from ..core.model import Variable
from ..core.names import Numbered, joint_count
from .factored import ParsedModel, Role, check_sizes
from .pomdp_entries import Entries, Space
from .source import Source
from .spelling import quote, unknown
from .tokens import COLON, INTEGER, STAR, Tokens

NAMES_COMMENT = "# Names for pomdp-gym: "

_DECLARATIONS = ("discount", "values", "states", "actions", "observations", "start")
_ENTRIES = ("T", "O", "OO", "R")
_EXTENSIONS = {
    "costs": "`costs:`, a cost for each action, is not supported; subtract it in the R entries",
    "init_state": "`init_state:` is not supported; write `start:`",
    "atom": "`atom` lines, which state a temporal-logic objective, are not supported",
}
_NOT_NAMES = (*_DECLARATIONS[:-1], "uniform", "identity")


def parse_pomdp(source: Source, text: str) -> ParsedModel:
    """The model that the text of a .pomdp file states."""
    tokens = Tokens(source, text)
    heads, ends = _statements(tokens)
    kinds = _entry_kinds(tokens, heads)
    others = kinds < 0
    declared = _declarations(tokens, heads[others], ends[others])
    discount = _discount(tokens, declared["discount"]) if "discount" in declared else None
    for required in ("states", "actions"):
        if required not in declared:
            raise tokens.error(0, f"the file declares no `{required}:`")
    states = _space(tokens, "state", declared["states"])
    actions = _space(tokens, "action", declared["actions"])
    seen = declared.get("observations")
    observations = None if seen is None else _space(tokens, "observation", seen)
    sizes = (len(space.values) if space else 1 for space in (states, actions, observations))
    check_sizes(source, tokens.line(declared["states"].start), *sizes)

    spaces: dict[Role, Space] = {"action": actions, "state": states, "next state": states}
    if observations is not None:
        spaces["observation"] = observations
    entries = Entries(
        tokens,
        spaces,
        {name: (heads[kinds == at], ends[kinds == at]) for at, name in enumerate(_ENTRIES)},
    )
    start = entries.read_start(declared.get("start"))
    transitions, sensors, rewards = entries.read_tables()
    variables, columns = _restore_names(source, text, spaces)
    return ParsedModel(
        source,
        discount,
        # Without observations the file states an MDP, whose state the agent sees.
        states=[variables["state"]._replace(observed=observations is None)],
        actions=[variables["action"]],
        observations=[variables["observation"]] if observations else [],
        log_columns=columns,
        start=[start],
        transitions=[transitions],
        sensors=sensors,
        rewards=[rewards],
        is_cost=_is_cost(tokens, declared.get("values")),
        reset_places=entries.reset_places,
    )


def _restore_names(
    source: Source, text: str, spaces: dict[Role, Space]
) -> tuple[dict[Role, Variable], list[Variable]]:
    """Each role's variable, and a fitted model's columns, by the comment of `write_pomdp`."""
    variables = {role: Variable(role, space.values) for role, space in spaces.items()}
    if not (comment := re.search(f"{NAMES_COMMENT}(.*)", text)):
        return variables, []
    try:
        kept = json.loads(comment[1])
        for role, (_, words, _) in variables.items():
            if names := kept.get(f"{role}s"):
                variables[role] = Variable(role, tuple(names.get(word, word) for word in words))
        columns = [
            Variable(name, tuple(each)) for name, each in kept.get("log_columns", {}).items()
        ]
        for _, names, _ in (*variables.values(), *columns):
            if not len(set(map(str.__str__, names))) == len(names) > 0:
                raise ValueError("a name is repeated")
        if columns and joint_count(columns) > len(variables["observation"].values):
            raise ValueError("it has more observations than the file")
    except (ValueError, TypeError, AttributeError, KeyError) as error:
        cause = f"this comment's names do not fit the file ({error}); mend it, or delete it"
        raise source.error(text.count("\n", 0, comment.start()) + 1, cause) from None
    return variables, columns


def _statements(tokens: Tokens) -> tuple[Integers, Integers]:
    """Where each statement's keyword is, and where the statement ends.

    A keyword has a colon after it and none before it. So `r` or `T` may also name an action.
    """
    if not len(tokens):
        raise tokens.error(0, "the file holds no model")
    colon = np.concatenate([[False], tokens.codes == COLON, [False]])
    heads = np.flatnonzero(colon[2:] & ~colon[:-2] & ~colon[1:-1])
    if not len(heads) or heads[0] > (tokens.keyword(0) == "start"):
        raise tokens.unexpected(0, "a declaration such as `discount:`, or POMDPX's `<pomdpx>`")
    # `start include:` and `start exclude:` begin a token before their keyword.
    two_words = _is_among(tokens, heads, ("include", "exclude"))
    two_words &= _is_among(tokens, np.maximum(heads - 1, 0), ("start",))
    return heads, np.append((heads - two_words)[1:], len(tokens))


def _is_among(tokens: Tokens, positions: Integers, keywords: Sequence[str]) -> Array:
    codes = [code for code, word in enumerate(tokens.words) if word.lower() in keywords]
    return np.isin(tokens.codes[positions], codes)


def _entry_kinds(tokens: Tokens, heads: Integers) -> Integers:
    """Each statement's index in _ENTRIES, or −1."""
    kinds = np.full(len(heads), -1)
    for kind, keyword in enumerate(_ENTRIES):
        kinds[_is_among(tokens, heads, (keyword.lower(),))] = kind
    return kinds


def _declarations(tokens: Tokens, heads: Integers, ends: Integers) -> dict[str, range]:
    """The positions of each declaration's tokens, after its colon."""
    declared: dict[str, range] = {}
    for head, end in zip(heads, ends, strict=True):
        keyword, before = tokens.keyword(head), tokens.keyword(head - 1)
        if before == "start" and keyword in ("include", "exclude"):
            keyword = before
        if keyword in _EXTENSIONS or (before == "atom" and keyword not in _DECLARATIONS):
            raise tokens.error(head, _EXTENSIONS.get(keyword, _EXTENSIONS["atom"]))
        if keyword not in _DECLARATIONS:
            raise tokens.error(head, _stray_colon(tokens, int(head)))
        if keyword in declared:
            first = tokens.line(declared[keyword].start - 1)
            raise tokens.error(head, f"`{keyword}:` is already given on line {first}")
        body = declared[keyword] = range(head + 2, end)
        if not body or (tokens.codes[head + 2 : end] == COLON).any():
            raise tokens.error(head, f"`{keyword}:` has no value, or a colon too many")
    return declared


def _stray_colon(tokens: Tokens, head: int) -> str:
    if head and tokens.keyword(head - 1) != "start" and tokens.line(head - 1) == tokens.line(head):
        pair = f"{quote(tokens.text(head - 1))} and {quote(tokens.text(head))}"
        return f"expected a colon between {pair}"
    return unknown("keyword", tokens.text(head), (*_DECLARATIONS, *_ENTRIES, "include", "exclude"))


def _discount(tokens: Tokens, body: range) -> float:
    if not 0 <= tokens.numbers[body.start] <= 1:
        raise tokens.unexpected(body.start, "a discount from 0 to 1")
    _check_single(tokens, body)
    return float(tokens.numbers[body.start])


def _is_cost(tokens: Tokens, body: range | None) -> bool:
    if body is None:
        tokens.source.warn(None, "there is no `values:`, so the R entries are taken as rewards")
        return False
    kind = tokens.keyword(body.start).removesuffix("s")
    if kind not in ("reward", "cost"):
        written = tokens.text(body.start)
        raise tokens.error(body.start, unknown("kind of values", written, ("reward", "cost")))
    _check_single(tokens, body)
    return kind == "cost"


def _check_single(tokens: Tokens, body: range) -> None:
    if len(body) > 1:
        raise tokens.unexpected(body[1], "a keyword and its colon")


def _space(tokens: Tokens, kind: Role, body: range) -> Space:
    codes, numbers = tokens.codes[body.start : body.stop], tokens.numbers[body.start : body.stop]
    if (codes == INTEGER).all() and np.array_equal(numbers, np.arange(max(len(body), 2))):
        return Space(tokens, kind, Numbered(len(body)))
    if codes[0] == INTEGER and (len(body) == 1 or codes[1] >= 0):
        _check_single(tokens, body)
        count = int(min(numbers[0], 1e18))
        if count == 0:
            raise tokens.error(body.start, f"there must be at least one {kind}")
        tokens.source.check_count(tokens.line(body.start), count, f"{kind}s")
        return Space(tokens, kind, Numbered(count))
    names: dict[str, None] = {}
    for position in body:
        code = tokens.codes[position]
        if code <= STAR:
            raise tokens.unexpected(position, f"a count of {kind}s, or names that are not numbers")
        name = tokens.words[code]
        if name in names:
            raise tokens.error(position, f"the {kind} {quote(name)} is declared twice")
        _check_name(tokens, position, name, body)
        names[name] = None
    return Space(tokens, kind, tuple(names))


def _check_name(tokens: Tokens, position: int, name: str, body: range) -> None:
    if not name.isprintable():
        raise tokens.error(position, f"the name {quote(name)} holds a control character")
    # A declaration that lacks its colon must not pass for more names. `Start` and `Discount` are
    # legal names, so they are suspect only in a file whose keywords have capitals.
    if not name.islower() and tokens.words[tokens.codes[body.start - 2]].islower():
        return
    opens_line = name.lower() == "start" and position in body[1:-1]
    if opens_line:
        before, here, after = (tokens.line(position + step) for step in (-1, 0, 1))
        opens_line = before < here == after
    if opens_line or name.lower() in _NOT_NAMES:
        raise tokens.error(position, f"{quote(name)} is a keyword, not a name; is a colon missing?")
