"""Imports run one way."""

import ast
import graphlib
from importlib.util import resolve_name
from pathlib import Path

ROOT = Path(__file__).parents[1]
FILES = {
    ".".join((package, *path.relative_to(ROOT / folder).with_suffix("").parts)): path
    for package, folder in (("pomdp_gym", "pomdp_gym"), ("pomdp_agents", "agents"))
    for path in (ROOT / folder).rglob("*.py")
}


def imports_of(module):
    """The modules named anywhere in a file, inside functions and for type checkers too."""
    for node in ast.walk(ast.parse(FILES[module].read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (each.name for each in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = resolve_name("." * node.level + (node.module or ""), module.rpartition(".")[0])
            yield base
            yield from (f"{base}.{each.name}" for each in node.names)


def test_there_is_no_circle():
    graph = {
        module: {each for name in imports_of(module) for each in (name, f"{name}.__init__")}
        for module in FILES
    }
    for module, imported in graph.items():
        # `from . import sibling` names the package, but needs only the sibling.
        imported.discard(f"{module.rpartition('.')[0]}.__init__")
    assert set(FILES) <= set(graphlib.TopologicalSorter(graph).static_order())


def test_the_environments_import_no_agent_and_the_source_no_mock():
    for module in FILES:
        roots = {name.partition(".")[0] for name in imports_of(module)}
        assert "unittest" not in roots
        assert module.startswith("pomdp_agents") or "pomdp_agents" not in roots
