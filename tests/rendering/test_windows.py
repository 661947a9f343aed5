"""Each test runs a new process, since what is imported and SDL's driver last for a whole one."""

import os
import shutil
import subprocess
import sys

import pytest

DISPLAY_VARIABLES = ("DISPLAY", "WAYLAND_DISPLAY", "SDL_VIDEODRIVER", "PYGAME_HIDE_SUPPORT_PROMPT")
HEADLESS = {name: value for name, value in os.environ.items() if name not in DISPLAY_VARIABLES}


def run(script, variables):
    done = subprocess.run(
        [sys.executable, "-c", script], env=variables, capture_output=True, text=True, timeout=300
    )
    assert done.returncode == 0, done.stderr
    return done


@pytest.fixture(scope="module")
def screen():
    """The variables of a process that draws on a virtual X server."""
    if not (shutil.which("Xvfb") and shutil.which("xdotool")):
        pytest.skip("needs Xvfb and xdotool")
    words = ["Xvfb", "-displayfd", "1", "-screen", "0", "1280x800x24", "-nolisten", "tcp"]
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as server:
        try:
            yield HEADLESS | {"DISPLAY": f":{int(server.stdout.readline())}"}
        finally:
            server.terminate()


def test_a_headless_machine_renders_silently_and_imports_pygame_late():
    script = """
import sys
import gymnasium as gym
import pomdp_agents, pomdp_gym

env = gym.make("pomdp/Tiger-v0", render_mode="rgb_array")
env.reset(seed=0)
env.step(0)
human = gym.make("pomdp/Tiger-v0", render_mode="human")
assert "pygame" not in sys.modules
human.reset()
human.step(0)
human.close()
assert "matplotlib" not in sys.modules

frame = env.render()
assert frame.shape == (544, 960, 3) and frame.flags.writeable and frame.flags.c_contiguous
import pygame
pygame.quit()
env.step(0)
assert (env.render() != frame).any()
"""
    done = run(script, HEADLESS)
    assert done.stdout + done.stderr == ""


@pytest.mark.slow
def test_windows_show_the_frame_and_outlive_each_other(screen):
    script = """
import os, subprocess, time
import gymnasium as gym, numpy as np
from PIL import ImageGrab
import pomdp_gym
from pomdp_gym.rendering.renderer import Renderer
import pygame

def windows():
    words = ["xdotool", "search", "--onlyvisible", "--pid", str(os.getpid())]
    return len(subprocess.run(words, capture_output=True).stdout.split())

tiger, tag = (gym.make(f"pomdp/{name}-v0", render_mode="human") for name in ("Tiger", "Tag"))
tiger.reset()
tag.reset()
assert windows() == 2
tiger.close()
tag.step(0)
assert windows() == 1

cartpole = gym.make("CartPole-v1", render_mode="human")
cartpole.reset()
cartpole.close()
tag.step(0)
started = time.monotonic()
tag.step(0)
tag.step(0)
assert time.monotonic() - started > 0.25
assert windows() == 1

core = tag.unwrapped
native = core._renderer._window._native
x, y = native.position
frame = Renderer(core.model, "rgb_array").render(core.snapshot())
assert np.array_equal(ImageGrab.grab((x, y, x + 960, y + 544)), frame)

pygame.event.post(pygame.Event(pygame.WINDOWCLOSE, window=native))
tag.step(0)
tag.step(0)
assert windows() == 0
tag.close()
"""
    run(script, screen)


@pytest.mark.slow
def test_keys_play_in_a_real_window(screen):
    script = "from pomdp_agents.cli import main; main(['play', 'Tiger', '--seed', '1'])"

    def xdotool(*words):
        return subprocess.check_output(["xdotool", *words], env=screen, text=True, timeout=120)

    words = [sys.executable, "-c", script]
    with subprocess.Popen(words, env=screen, stdout=subprocess.PIPE, text=True) as game:
        try:
            window = xdotool("search", "--sync", "--onlyvisible", "--pid", str(game.pid)).strip()
            xdotool("windowfocus", "--sync", window, "sleep", "1")
            xdotool("key", "space", "space", "Left", "q")
            assert game.communicate(timeout=120)[0] == "Success: return +8 in 3 steps.\n"
        finally:
            game.kill()
