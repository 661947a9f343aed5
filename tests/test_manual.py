"""Every Python block of the manual runs, and every link in it leads somewhere."""

import re
import sys
import types
from importlib import import_module
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)


def pages(holding):
    chosen = [page for page in PAGES if holding in page.read_text("utf-8")]
    return pytest.mark.parametrize("page", chosen, ids=lambda page: page.name)


@pages("```python")
def test_the_code_runs(page, tmp_path, monkeypatch):
    text = page.read_text("utf-8")
    module = types.ModuleType(f"manual_{page.stem}".replace("-", "_"))
    monkeypatch.setitem(sys.modules, module.__name__, module)
    monkeypatch.chdir(tmp_path)
    blocks = list(BLOCK.finditer(text))
    assert len(blocks) == text.count("```python")
    for block in blocks:
        # Padded, so that a traceback gives the page's own line.
        source = "\n" * text.count("\n", 0, block.start(1)) + block[1]
        exec(compile(source, str(page), "exec"), vars(module))


@pages("](")
def test_the_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text("utf-8"), flags=re.DOTALL)
    for target in re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose):
        name, _, anchor = target.partition("#")
        linked = page.parent / name if name else page
        assert linked.exists(), target
        if anchor:
            titles = re.findall(r"^#+ (.+)", linked.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", t.lower()).replace(" ", "-") for t in titles]


@pytest.mark.parametrize(
    "module", ["pomdp_gym", "pomdp_gym.wrappers", "pomdp_gym.memory", "pomdp_agents"]
)
def test_the_reference_lists_exactly_the_public_names(module):
    sections = (ROOT / "docs/api.md").read_text("utf-8").split("\n## ")
    (section,) = (each for each in sections if each.startswith(f"`{module}`\n"))
    first_cells = " ".join(re.findall(r"^\| (`.*?) \|", section, re.MULTILINE))
    assert sorted(re.findall(r"`(\w+)[^`]*`", first_cells)) == sorted(import_module(module).__all__)
