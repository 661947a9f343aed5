"""Every Python block of the manual runs, and every link in it leads somewhere."""

import re
import sys
import types
from pathlib import Path

import pytest

import pomdp_gym

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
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
    for target in re.findall(r"\]\((?!https?:)([^)\s]+)", prose):
        name, _, anchor = target.partition("#")
        linked = page.parent / name if name else page
        assert linked.exists(), target
        # The site's strict build checks the anchors of the pages that it generates.
        if anchor and linked.name not in ("api.md", "cli.md"):
            titles = re.findall(r"^#+ (.+)", linked.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", t.lower()).replace(" ", "-") for t in titles]


def test_the_manual_stays_short():
    assert sum(len(page.read_text("utf-8").split()) for page in PAGES) <= 18_000


def test_the_workflow_runs_the_readmes_test_commands():
    commands = re.search(r"```sh\n([^`]*pytest[^`]*)```", (ROOT / "README.md").read_text("utf-8"))
    workflow = (ROOT / ".github/workflows/test.yml").read_text("utf-8")
    assert re.findall(r"- run: (.*)", workflow)[-2:] == commands[1].splitlines()


def test_the_citation_has_the_packages_version():
    assert f"\nversion: {pomdp_gym.__version__}\n" in (ROOT / "CITATION.cff").read_text("utf-8")
