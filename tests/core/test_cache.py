"""A damaged disk cache is compiled again, and mended."""

import importlib.util
from pathlib import Path

import numba
import pytest
from numba.core.codegen import JITCPUCodegen

SOURCE = """
from pomdp_gym.core.jit import kernel

@kernel
def double(x):
    return 2 * x
"""


@pytest.fixture
def fresh(tmp_path, monkeypatch):
    """Imports one kernel anew at each call, as a new process would."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))
    (tmp_path / "doubling.py").write_text(SOURCE)

    def load():
        spec = importlib.util.spec_from_file_location("doubling", tmp_path / "doubling.py")
        module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        return module.double

    return load


def came_from_cache(double, value=21):
    assert double(value) == 2 * value
    return bool(double.stats.cache_hits)


def flip_a_bit(content):
    middle = len(content) // 2
    return content[:middle] + bytes([content[middle] ^ 1]) + content[middle + 1 :]


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
@pytest.mark.parametrize(
    "damage",
    [lambda _: b"", lambda whole: whole[:-40], lambda whole: bytes(len(whole)), flip_a_bit],
)
def test_a_damaged_file_is_replaced(fresh, tmp_path, suffix, damage):
    assert not came_from_cache(fresh())
    (file,) = tmp_path.rglob(f"*.{suffix}")
    file.write_bytes(damage(file.read_bytes()))
    assert not came_from_cache(fresh())
    assert came_from_cache(fresh())


@pytest.mark.parametrize("other", ["CPU", "signature"])
def test_code_that_a_race_put_in_the_wrong_file_is_never_run(fresh, tmp_path, monkeypatch, other):
    def run_other():
        with monkeypatch.context() as patch:
            if other == "CPU":
                patch.setattr(JITCPUCodegen, "magic_tuple", lambda self: "another CPU")
            return came_from_cache(fresh(), 21 if other == "CPU" else 0.25)

    assert not came_from_cache(fresh())
    assert not run_other()
    ours, theirs = sorted(tmp_path.rglob("*.nbc"))
    ours.write_bytes(theirs.read_bytes())
    assert not came_from_cache(fresh())
    assert came_from_cache(fresh())
    assert run_other()


def test_a_cache_that_cannot_be_written_only_costs_time(fresh):
    double = fresh()
    folder = Path(double.stats.cache_path)
    folder.rmdir()
    folder.touch()
    assert not came_from_cache(double)
