"""Read SARSOP's POMDPX format: its variables and sections."""

from collections.abc import Sequence
from graphlib import CycleError, TopologicalSorter

from ..core.model import Variable
from ..core.names import Numbered, joint_count
from .factored import Axis, Factor, ParsedModel, Role, check_sizes
from .pomdpx_tables import Parameter, Values
from .source import Source
from .spelling import quote, unknown
from .xml_tree import Element, parse_xml

_START, _TRANSITIONS, _SENSORS = "InitialStateBelief", "StateTransitionFunction", "ObsFunction"
_SECTIONS = ("Description", "Discount", "Variable", _START, _TRANSITIONS, _SENSORS)
_ROLES: tuple[Role, ...] = ("action", "state", "next state", "observation")
_FLAGS = {"true": True, "1": True, "false": False, "0": False}
_MAX_VARIABLES = 1000


def parse_pomdpx(source: Source, text: str) -> ParsedModel:
    """The model that the text of a POMDPX file states."""
    root = parse_xml(source, text)
    if root.tag != "pomdpx":
        raise root.error(f"the root element of a model is <pomdpx>, not {quote(root.written)}")
    root.allow(*_SECTIONS, "RewardFunction")
    discount = _discount(root.optional("Discount"))
    scope = _Scope(root.one("Variable"))
    all_seen = all(variable.observed for variable in scope.states)
    no_start = all_seen and not any(section.children for section in root.all(_START))
    return ParsedModel(
        source,
        discount,
        scope.states,
        scope.actions,
        scope.observations,
        start=[] if no_start else scope.distribution(root, _START, "state"),
        transitions=scope.distribution(root, _TRANSITIONS, "next state"),
        sensors=scope.distribution(root, _SENSORS, "observation"),
        rewards=scope.rewards(root.optional("RewardFunction"), root.source),
    )


def _discount(element: Element | None) -> float | None:
    if element is None:
        return None
    words = element.words()
    numbers = element.numbers(words, probabilities=False)
    if len(numbers) != 1 or not 0 <= numbers[0] <= 1:
        raise element.error(f"expected a discount from 0 to 1, not {quote(' '.join(words))}")
    return float(numbers[0])


class _Scope:
    """The declared variables, and the reader of the functions over them."""

    def __init__(self, declarations: Element) -> None:
        declarations.allow("StateVar", "ObsVar", "ActionVar", "RewardVar")
        if len(declarations.children) > _MAX_VARIABLES:
            raise declarations.error(f"there are more than {_MAX_VARIABLES} variables")
        self._axes: dict[str, Axis] = {}
        self._values: dict[str, Values] = {}
        self._reward_names = [each.attribute("vname") for each in declarations.all("RewardVar")]
        states, actions, seen = map(declarations.all, ("StateVar", "ActionVar", "ObsVar"))
        if not (states and actions):
            raise declarations.error("<Variable> needs a <StateVar> and an <ActionVar>")
        self.states = [_state_variable(element) for element in states]
        self.actions = [_variable(element, "a") for element in actions]
        self.observations = [_variable(element, "o") for element in seen]
        counts = map(joint_count, (self.states, self.actions, self.observations))
        check_sizes(declarations.source, declarations.line, *counts)
        self._declare(states, self.states, "vnamePrev", "state")
        self._declare(states, self.states, "vnameCurr", "next state")
        self._declare(actions, self.actions, "vname", "action")
        self._declare(seen, self.observations, "vname", "observation")
        self._previous = {
            each.attribute("vnameCurr"): each.attribute("vnamePrev") for each in states
        }

    def distribution(self, root: Element, tag: str, role: Role) -> list[Factor]:
        """A section's factors, which must define each variable of a role once, parents first."""
        wanted = [name for name, axis in self._axes.items() if axis.role == role]
        section = root.one(tag) if wanted else root.optional(tag)
        if section is None:
            return []
        section.allow("CondProb")
        parent_roles = ("state",) if role == "state" else _ROLES[: _ROLES.index(role) + 1]
        factors: list[Factor] = []
        defined: dict[str, int] = {}
        for element in section.children:
            element.allow("Var", "Parent", "Parameter")
            children = self._find(element.one("Var"), (role,), section)
            if not children:
                raise element.one("Var").error("<Var> names no variable")
            for child in children:
                if child.name in defined:
                    raise element.error(f"<{tag}> defines {quote(child.name)} twice")
                defined[child.name] = len(factors)
            parents = self._find(element.optional("Parent"), parent_roles, section)
            factors.append(self._factor(element, parents, children))
        for name in wanted:
            if name not in defined:
                raise section.error(f"<{tag}> has no <CondProb> for {quote(name)}")
        needs = {
            at: [defined[axis.name] for axis in factor.parents if axis.role == role]
            for at, factor in enumerate(factors)
        }
        try:
            return [factors[at] for at in TopologicalSorter(needs).static_order()]
        except CycleError as error:
            cycle = " → ".join(factors[at].children[0].name for at in error.args[1])
            raise section.error(f"these variables depend on each other: {cycle}") from None

    def rewards(self, section: Element | None, source: Source) -> list[Factor]:
        if section is not None:
            section.allow("Func")
        if section is None or not section.children:
            source.warn(None, "there is no reward function, so every reward is 0")
            return []
        factors = []
        for element in section.children:
            element.allow("Var", "Parent", "Parameter")
            name = " ".join(element.one("Var").words())
            if name not in self._reward_names:
                raise element.one("Var").error(unknown("RewardVar", name, self._reward_names))
            parents = self._find(element.optional("Parent"), _ROLES, section)
            factors.append(self._factor(element, parents, []))
        return factors

    def _declare(
        self, elements: list[Element], variables: list[Variable], attribute: str, role: Role
    ) -> None:
        stride = joint_count(variables)
        for element, variable in zip(elements, variables, strict=True):
            name = element.attribute(attribute)
            _check_name(element, name)
            if name in self._axes or name in self._reward_names:
                raise element.error(f"the variable {quote(name)} is declared twice")
            stride //= len(variable.values)
            self._axes[name] = Axis(name, variable.values, role, stride)
            self._values[name] = Values(name, variable.values)

    def _find(self, element: Element | None, roles: Sequence[Role], section: Element) -> list[Axis]:
        names = [] if element is None else element.words()
        if element is None or [name.lower() for name in names[:2]] == ["null"]:
            return []
        axes: list[Axis] = []
        for name in names:
            if name not in self._axes:
                raise element.error(unknown("variable", name, list(self._axes)))
            # At the start, a state variable's two names can mean only one thing.
            axis = self._axes[self._previous.get(name, name) if roles == ("state",) else name]
            if axis.role not in roles:
                raise element.error(
                    f"{quote(name)} is part of the {axis.role}, "
                    f"so it cannot be a <{element.written}> in <{section.written}>"
                )
            if any(axis is other for other in axes):
                raise element.error(f"<{element.written}> names {quote(name)} twice")
            axes.append(axis)
        return axes

    def _factor(self, element: Element, parents: list[Axis], children: list[Axis]) -> Factor:
        values = [self._values[axis.name] for axis in (*parents, *children)]
        parameter = Parameter(element.one("Parameter"), values, len(parents), self._previous)
        return Factor(parents, children, parameter.read())


def _state_variable(element: Element) -> Variable:
    element.allow_attributes("vnamePrev", "vnameCurr", "fullyObs")
    flag = element.attributes.get("fullyobs", "false")
    if flag.lower() not in _FLAGS:
        raise element.error(unknown("value of fullyObs", flag, ("true", "false")))
    return Variable(element.attribute("vnameCurr"), _values(element, "s"), _FLAGS[flag.lower()])


def _variable(element: Element, prefix: str) -> Variable:
    return Variable(element.attribute("vname"), _values(element, prefix))


def _values(variable: Element, prefix: str) -> Sequence[str]:
    variable.allow("ValueEnum", "NumValues")
    if len(variable.children) != 1:
        raise variable.error(f"<{variable.written}> needs one <ValueEnum> or one <NumValues>")
    element = variable.children[0]
    words = element.words()
    if element.tag == "numvalues":
        count = " ".join(words)
        if not (count.isascii() and count.isdigit() and float(count) > 0):
            raise element.error(f"expected a count of at least 1, not {quote(count)}")
        size = int(min(float(count), 1e18))
        element.source.check_count(element.line, size, "values")
        return Numbered(size, prefix)
    if not words:
        raise element.error("<ValueEnum> names no value")
    element.source.check_count(element.line, len(words), "values")
    seen: set[str] = set()
    for word in words:
        _check_name(element, word)
        if word in seen:
            raise element.error(f"the value {quote(word)} is declared twice")
        seen.add(word)
    return tuple(words)


def _check_name(element: Element, name: str) -> None:
    if not name.isprintable() or name in ("*", "-") or " " in name:
        raise element.error(f"{quote(name)} cannot be a name")
