"""Read the start distribution and the T, O, OO and R entries of a .pomdp file."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from scipy import sparse

from ..core.arrays import Bools, Floats, Integers
from ..core.distributions import normalise_rows
from ..core.names import Numbered
from .factored import Axis, Factor, Role
from .patterns import ANY, EACH, PatternTable
from .source import ModelFileError
from .spelling import quote, unknown
from .tokens import COLON, INTEGER, REAL, STAR, Tokens

_UNKNOWN = -3
_SHORTHANDS = ("uniform", "identity", "reset")
_POSITIONS: dict[str, tuple[Role, ...]] = {
    "T": ("action", "state", "next state"),
    "O": ("action", "next state", "observation"),
    "OO": ("action", "state", "next state", "observation"),
    "R": ("action", "state", "next state", "observation"),
}


class Space:
    """The states, actions or observations, which tokens refer to by name or by index."""

    def __init__(self, tokens: Tokens, kind: str, values: Sequence[str]) -> None:
        self.values = values
        self._tokens, self._kind = tokens, kind
        # Numbers have the codes -1 and -2, which index the two extra entries.
        self._by_code = np.full(len(tokens.words) + 2, _UNKNOWN)
        self._by_code[STAR] = ANY
        if not isinstance(values, Numbered):
            self._by_code[[tokens.codes_by_word[name] for name in values]] = range(len(values))

    def find_all(self, positions: Integers) -> Integers:
        """The index that each token refers to, or ANY, or _UNKNOWN."""
        codes, numbers = self._tokens.codes[positions], self._tokens.numbers[positions]
        counted = (codes == INTEGER) & (numbers < len(self.values))
        return np.where(counted, numbers, self._by_code[codes]).astype(np.int64)

    def find(self, position: int) -> int:
        """The index that a token refers to, or ANY."""
        code, number = self._tokens.codes[position], self._tokens.numbers[position]
        if code == INTEGER and number < len(self.values):
            return int(number)
        if self._by_code[code] == _UNKNOWN:
            raise self._error(position)
        return int(self._by_code[code])

    def _error(self, position: int) -> ModelFileError:
        tokens = self._tokens
        code, written = tokens.codes[position], tokens.text(position)
        if code > STAR and not isinstance(self.values, Numbered):
            return tokens.error(position, unknown(self._kind, written, self.values))
        indices = f"the indices run from 0 to {len(self.values) - 1}"
        return tokens.error(position, f"there is no {self._kind} {quote(written)}; {indices}")


class Entries:
    """The statements that fill a file's tables.

    Args:
        spaces: the values in each role; an MDP has none for "observation".
        statements: for each keyword, the positions of its statements and of their ends.
    """

    def __init__(
        self,
        tokens: Tokens,
        spaces: Mapping[Role, Space],
        statements: Mapping[str, tuple[Integers, Integers]],
    ) -> None:
        self.reset_places: list[int] = []
        self._tokens, self._spaces, self._statements = tokens, spaces, statements
        self._state_count = len(spaces["state"].values)
        self._start = sparse.csr_array((1, self._state_count))

    def read_start(self, body: range | None) -> Factor:
        """Read the start distribution, which `reset` statements need before they are read."""
        place = body.start if body else 0
        self._start = sparse.csr_array(self._start_weights(body)[None])
        totals, rounded, wrong = normalise_rows(self._start)
        summed = f"the start probabilities sum to {totals[0]:.10g}"
        if wrong[0]:
            raise self._tokens.error(place, f"{summed}, not 1")
        if rounded[0]:
            self._tokens.source.warn(self._tokens.line(place), f"{summed}; renormalised them")
        factor = self._factor("the start probabilities", [], ["state"], place)
        factor.table.set_sparse([EACH], self._start.indices, self._start.data, place)
        return factor

    def read_tables(self) -> tuple[Factor, list[Factor], Factor]:
        """The factors for transitions, for observations (none in an MDP) and for rewards."""
        sensing = [keyword for keyword in ("OO", "O") if len(self._statements[keyword][0])]
        *given, arrival = _POSITIONS["T"]
        transitions = self._read("the transition probabilities", given, [arrival], ["T"])
        sensors = []
        if "observation" in self._spaces:
            *given, seen = _POSITIONS["OO" if "OO" in sensing else "O"]
            sensors.append(self._read("the observation probabilities", given, [seen], sensing))
        elif sensing:
            head = self._statements[sensing[0]][0][0]
            raise self._tokens.error(head, "O entries need an `observations:` declaration")
        given = [role for role in _POSITIONS["R"] if role in self._spaces]
        if not len(self._statements["R"][0]):
            self._tokens.source.warn(None, "there are no R entries, so every reward is 0")
        return transitions, sensors, self._read("the rewards", given, [], ["R"])

    def _start_weights(self, body: range | None) -> Floats:
        tokens, count = self._tokens, self._state_count
        if body is None:
            return np.full(count, 1 / count)
        form, first = tokens.keyword(body.start - 2), tokens.codes[body.start]
        is_state = self._spaces["state"].find_all(np.array([body.start]))[0] != _UNKNOWN
        is_uniform = len(body) == 1 and tokens.keyword(body.start) == "uniform" and not is_state
        if form == "start" and is_uniform:
            return np.full(count, 1 / count)
        # A lone integer is an index, unless it is the probability of the only state.
        is_index = (
            first == INTEGER and len(body) == 1 and not tokens.numbers[body.start] == count == 1
        )
        if form == "start" and first < 0 and not is_index:
            return self._numbers(body, ["state"], "start", probabilities=True)
        chosen = np.zeros(count, np.bool_)
        indices = self._spaces["state"].find_all(np.arange(body.start, body.stop))
        for unknown_at in np.flatnonzero(indices == _UNKNOWN)[:1]:
            self._spaces["state"].find(body[unknown_at])
        chosen[slice(None) if ANY in indices else indices] = True
        chosen ^= form == "exclude"
        if not chosen.any():
            raise tokens.error(body.start, "`start exclude:` leaves no state to start from")
        return chosen / float(np.count_nonzero(chosen))

    def _factor(self, name: str, parents: list[Role], children: list[Role], place: int) -> Factor:
        axes = [Axis(role, self._spaces[role].values, role) for role in (*parents, *children)]
        shape = [len(axis.values) for axis in axes]
        tokens = self._tokens
        table = PatternTable(tokens.source, name, shape, len(parents), place, tokens.line)
        return Factor(axes[: len(parents)], axes[len(parents) :], table)

    def _read(
        self, name: str, parents: list[Role], children: list[Role], keywords: list[str]
    ) -> Factor:
        firsts = [int(head) for keyword in keywords for head in self._statements[keyword][0][:1]]
        factor = self._factor(name, parents, children, min(firsts, default=len(self._tokens)))
        for keyword in keywords:
            heads, ends = self._statements[keyword]
            rest = ~self._read_single_cells(factor, keyword, heads, ends)
            self._tokens.source.check_objects(factor.table.line, rest.sum() // 4, "statements")
            for head, end in zip(heads[rest].tolist(), ends[rest].tolist(), strict=True):
                self._read_statement(factor, keyword, head, end)
        return factor

    def _roles(self, keyword: str) -> list[Role]:
        return [role for role in _POSITIONS[keyword] if role in self._spaces]

    def _read_single_cells(
        self, factor: Factor, keyword: str, heads: Integers, ends: Integers
    ) -> Bools:
        """Read all faultless statements that give one number, at once; say which those were."""
        tokens, roles = self._tokens, self._roles(keyword)
        lengths, usual = ends - heads, 2 * len(roles) + 2
        extra_colon = (lengths == usual + 1) & (tokens.codes[ends - 2] == COLON)
        read: Bools = (lengths == usual) | extra_colon
        heads, values = heads[read], tokens.numbers[ends[read] - 1]
        sound = np.isfinite(values) & ((values >= 0) | (keyword == "R"))
        axes = [axis.role for axis in (*factor.parents, *factor.children)]
        patterns = np.full((len(heads), len(axes)), ANY)
        for field, role in enumerate(roles, 1):
            indices = self._spaces[role].find_all(heads + 2 * field)
            sound &= (indices != _UNKNOWN) & (tokens.codes[heads + 2 * field - 1] == COLON)
            patterns[:, axes.index(role)] = indices
        factor.table.set_cells(patterns[sound], values[sound], heads[sound])
        read[read.copy()] = sound
        return read

    def _read_statement(self, factor: Factor, keyword: str, head: int, end: int) -> None:
        tokens, table, roles = self._tokens, factor.table, self._roles(keyword)
        given, body = self._fields(roles, head, end)
        free = roles[len(given) :]
        if not given or len(free) > 2:
            missing = roles[len(given)]
            raise tokens.error(head, f"this {keyword} entry needs a colon and then its {missing}")
        chosen = dict(zip(roles, given, strict=False)) | dict.fromkeys(free, EACH)
        pattern = [chosen.get(axis.role, ANY) for axis in (*factor.parents, *factor.children)]
        shorthand = tokens.keyword(body.start) if len(body) == 1 and keyword != "R" else ""
        if shorthand == "uniform" and free:
            table.fill(pattern, 1 / table.width, head)
        elif shorthand == "identity" and len(free) == 2:
            if table.block_size(pattern) != table.width**2:
                raise tokens.error(head, "`identity` needs as many observations as states")
            table.set_identity(pattern, head)
        elif shorthand == "reset" and free and keyword == "T":
            pattern[1] = max(pattern[1], ANY)
            table.set_sparse(pattern, self._start.indices, self._start.data, head)
            self.reset_places.append(head)
        else:
            numbers = self._numbers(body, free, f"this {keyword} entry", keyword != "R")
            table.set_block(pattern, numbers, head, body.start)

    def _fields(self, roles: list[Role], head: int, end: int) -> tuple[list[int], range]:
        """The indices between a statement's colons, and the positions of what follows them."""
        codes, at = self._tokens.codes, head + 1
        given: list[int] = []
        for role in roles:
            if at + 1 >= end or codes[at] != COLON:
                break
            # Some tools write a colon before the numbers too.
            space = self._spaces[role]
            word = self._tokens.keyword(at + 1)
            is_last = at + 2 == end and word in _SHORTHANDS
            if given and (is_last or (codes[at + 1] == REAL and codes[min(at + 2, end - 1)] < 0)):
                break
            given.append(space.find(at + 1))
            at += 2
        return given, range(at + (at < end and codes[at] == COLON), end)

    def _numbers(self, body: range, roles: list[Role], what: str, probabilities: bool) -> Floats:
        tokens = self._tokens
        numbers = tokens.numbers[body.start : body.stop]
        sound = np.isfinite(numbers) & (numbers >= 0) if probabilities else np.isfinite(numbers)
        if not sound.all():
            position = body[int(np.argmin(sound))]
            expected = "a probability" if probabilities else "a finite reward"
            if probabilities and len(body) == 1 and roles and tokens.codes[position] > STAR:
                expected = f"probabilities, or {_shorthands(roles)}"
            raise tokens.unexpected(position, expected)
        sizes = [len(self._spaces[role].values) for role in roles]
        if len(numbers) != math.prod(sizes):
            shape = " × ".join(f"{n} {role}s" for n, role in zip(sizes, roles, strict=True))
            needed = f"{math.prod(sizes):,} numbers ({shape})" if roles else "one number"
            raise tokens.error(body.start - 1, f"{what} needs {needed}, but has {len(numbers):,}")
        return numbers


def _shorthands(roles: list[Role]) -> str:
    allowed = [
        "uniform",
        *["identity"] * (len(roles) == 2),
        *["reset"] * (roles[-1] == "next state"),
    ]
    return " or ".join(f"`{word}`" for word in allowed)
