"""The manual's commands and sweep file, with its PyTorch agent, as a reader would try them."""

import csv
import json
import re
import shlex
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[2] / "docs"


@pytest.mark.slow
def test_the_page_on_sweeps_can_be_followed(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = (DOCS / "benchmarking.md").read_text("utf-8")
    for language, block in re.findall(r"^```(\w+)\n(.*?)^```", page, re.DOTALL | re.MULTILINE):
        if language in ("python", "toml"):
            Path(block.splitlines()[0].removeprefix("# ")).write_text(block, encoding="utf-8")
        for line in block.splitlines() if language == "sh" else ():
            status, _, messages = command(*shlex.split(line)[1:])
            assert status == 0, messages

    with open("runs/mine/report/scores.csv", encoding="utf-8", newline="") as file:
        steps = {row["agent"]: int(row["steps"]) for row in csv.DictReader(file)}
    assert steps == {"POMCP": 0, "Mine": 1000, "Mine, sampling": 1000}
    runs = [json.loads(path.read_bytes()) for path in Path().glob("runs/mine/finished/*Reinf*")]
    assert [run["checkpoints"][0]["steps"] for run in runs] == [500, 500]
    assert Path("runs/mine/report/curves-1-Tiger.pdf").exists()
