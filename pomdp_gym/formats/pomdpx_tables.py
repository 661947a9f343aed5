"""Read a POMDPX <Parameter>, whether it lists entries (TBL) or draws a decision diagram (DD)."""

from collections.abc import Mapping, Sequence
from functools import cached_property

from ..core.names import Numbered
from .patterns import ANY, EACH, PatternTable
from .spelling import quote, unknown
from .xml_tree import MAX_DEPTH, Element

_WILDCARDS = {"*": ANY, "-": EACH}
_NODES = ("Node", "Terminal", "SubDAG")
_SUBDAGS = ("deterministic", "persistent", "uniform", "template")
# Templates can make a short file spell very many paths, each followed in Python.
_NODE_WORK = 5000


class Values:
    """A variable's name and values, and the index of each value."""

    def __init__(self, name: str, values: Sequence[str]) -> None:
        self.name, self.values = name, values

    def find(self, value: str, element: Element) -> int:
        if isinstance(self.values, Numbered):
            digits = value[1:19]
            index = int(digits) if digits.isascii() and digits.isdigit() else len(self.values)
            if index < len(self.values) and self.values[index] == value:
                return index
        elif value in self._indices:
            return self._indices[value]
        raise element.error(unknown(f"value of {self.name}", value, self.values))

    @cached_property
    def _indices(self) -> dict[str, int]:
        return {value: index for index, value in enumerate(self.values)}


class Parameter:
    """The reader of one table.

    Args:
        axes: the parents, then the variables whose probabilities it gives; none for rewards.
        previous: each state variable's previous name, by its current one.
    """

    def __init__(
        self, element: Element, axes: list[Values], parent_count: int, previous: Mapping[str, str]
    ) -> None:
        self._element, self._axes, self._previous = element, axes, previous
        self._names = [axis.name for axis in axes]
        self._is_probability = parent_count < len(axes)
        children = " ".join(self._names[parent_count:])
        self._lines = [element.line]
        self._templates: dict[str, Element] = {}
        self._table = PatternTable(
            element.source,
            f"the probabilities of {children}" if children else "the rewards",
            [len(axis.values) for axis in axes],
            parent_count,
            0,
            self._lines.__getitem__,
        )

    def read(self) -> PatternTable:
        element = self._element
        kind = element.attributes.get("type", "TBL")
        if kind.upper() == "TBL":
            element.allow("Entry")
            for entry in element.children:
                self._read_entry(entry)
        elif kind.upper() == "DD":
            element.allow("DAG", "SubDAGTemplate")
            for template in element.all("SubDAGTemplate"):
                if self._templates.setdefault(template.attribute("id"), template) is not template:
                    raise template.error("another template has this id")
            self._read_diagram(element.one("DAG"), [ANY] * len(self._axes), 0)
        else:
            raise element.error(unknown("type of <Parameter>", kind, ("TBL", "DD")))
        return self._table

    def _place(self, element: Element) -> int:
        self._lines.append(element.line)
        return len(self._lines) - 1

    def _read_entry(self, entry: Element) -> None:
        entry.allow("Instance", "ProbTable", "ValueTable")
        if len(entry.children) != 2:
            raise entry.error("<Entry> needs one <Instance> and one <ProbTable> or <ValueTable>")
        instance, table = entry.one("Instance"), self._table
        (listing,) = (child for child in entry.children if child is not instance)
        pattern, words, place = self._pattern(instance), listing.words(), self._place(listing)
        shorthand = words[0].lower() if len(words) == 1 and self._is_probability else ""
        if shorthand == "uniform":
            table.fill(pattern, 1 / table.width, place)
        elif shorthand == "identity":
            sizes = [size for size, at in zip(table.shape, pattern, strict=True) if at == EACH]
            if len(sizes) != 2 or sizes[0] != sizes[1]:
                raise listing.error("`identity` needs two `-` for variables of the same size")
            table.set_identity(pattern, place)
        else:
            numbers, needed = (
                listing.numbers(words, self._is_probability),
                table.block_size(pattern),
            )
            if len(numbers) != needed:
                raise listing.error(
                    f"the instance {quote(' '.join(instance.words()))} needs {needed:,} "
                    f"number{'s' * (needed > 1)}, but has {len(numbers):,}"
                )
            if needed == 1:
                table.fill(pattern, numbers[0], place)
            else:
                table.set_block(pattern, numbers, place)

    def _pattern(self, instance: Element) -> list[int]:
        words = instance.words()
        if not self._axes and words in (["null"], ["*"], ["-"]):
            return []
        if len(words) != len(self._axes):
            raise instance.error(
                f"<Instance> needs a value, `*` or `-` for each of {', '.join(self._names)}, "
                f"but has {len(words)}"
            )
        return [
            _WILDCARDS[word] if word in _WILDCARDS else axis.find(word, instance)
            for word, axis in zip(words, self._axes, strict=True)
        ]

    def _read_diagram(self, holder: Element, path: list[int], depth: int) -> None:
        """Give the cells that a path selects the values of the diagram inside an element."""
        holder.allow(*_NODES)
        holder.source.spend(holder.line, _NODE_WORK)
        if len(holder.children) != 1:
            raise holder.error(f"<{holder.written}> needs one <Node>, <Terminal> or <SubDAG>")
        if depth > MAX_DEPTH:
            raise holder.error("the templates refer to each other without end")
        node = holder.children[0]
        if node.tag == "terminal":
            numbers = node.numbers(node.words(), self._is_probability)
            if len(numbers) != 1:
                raise node.error("<Terminal> needs one number")
            self._table.fill(path, numbers[0], self._place(node))
        elif node.tag == "node":
            node.allow("Edge")
            axis = self._axis(node.attribute("var"), node)
            node.source.spend(node.line, _NODE_WORK * len(node.children))
            for edge in node.children:
                if (branch := self._branch(path, axis, edge)) is not None:
                    self._read_diagram(edge, branch, depth + 1)
        else:
            self._read_subdiagram(node, path, depth)

    def _read_subdiagram(self, node: Element, path: list[int], depth: int) -> None:
        node.allow()
        kind, table = node.attribute("type").lower(), self._table
        if kind not in _SUBDAGS:
            raise node.error(unknown("type of <SubDAG>", kind, _SUBDAGS))
        if kind == "template":
            if (name := node.attribute("idref")) not in self._templates:
                raise node.error(unknown("template", name, list(self._templates)))
            self._read_diagram(self._templates[name], path, depth + 1)
            return
        axis = self._axis(name := node.attribute("var"), node)
        if kind == "uniform":
            table.fill(path, 1 / table.shape[axis], self._place(node))
        elif kind == "deterministic":
            if (branch := self._branch(path, axis, node)) is not None:
                table.fill(branch, 1.0, self._place(node))
        elif name not in self._previous:
            raise node.error(f"{quote(name)} has no previous value, so it cannot persist")
        else:
            self._persist(path, (self._axis(self._previous[name], node), axis), self._place(node))

    def _persist(self, path: list[int], axes: tuple[int, int], place: int) -> None:
        chosen = {path[axis] for axis in axes} - {ANY}
        if len(chosen) < 2:
            value = chosen.pop() if chosen else EACH
            pattern = [value if axis in axes else at for axis, at in enumerate(path)]
            self._table.set_identity(pattern, place)

    def _axis(self, name: str, element: Element) -> int:
        if name not in self._names:
            raise element.error(unknown("parent or variable", name, self._names))
        return self._names.index(name)

    def _branch(self, path: list[int], axis: int, edge: Element) -> list[int] | None:
        """The path with an edge's value on an axis, or None if it has another there already."""
        value = self._axes[axis].find(edge.attribute("val"), edge)
        return [*path[:axis], value, *path[axis + 1 :]] if path[axis] in (ANY, value) else None
