import dataclasses

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rendering_cases import AWKWARD_NAMES, drifting_model, first_snapshot, listed_model

from pomdp_gym.core.belief import WeightedStates
from pomdp_gym.rendering import STAGE, Canvas, Scene
from pomdp_gym.rendering.charts import Charts
from pomdp_gym.rendering.renderer import Renderer
from pomdp_gym.rendering.words import percent


def over_all(probabilities):
    return WeightedStates(np.arange(len(probabilities))[:, None], np.array(probabilities, float))


def test_each_variable_gets_its_marginal():
    variables = [("door", ("shut", "open"), True), ("cat", ("in", "out", "up"))]
    model = listed_model(6, variables=variables)
    belief = over_all([0.1, 0.2, 0.0, 0.3, 0.0, 0.4])
    snapshot = first_snapshot(model, state=np.array([5]), belief=belief)
    door, cat = Charts(model).of(snapshot, 2, 10)
    assert door.bars == [("shut", pytest.approx(0.3), False), ("open", pytest.approx(0.7), True)]
    assert [bar.probability for bar in cat.bars] == pytest.approx([0.4, 0.2, 0.4])
    assert [bar.label for bar in cat.bars if bar.is_true] == ["up"]

    door, cat = Charts(model).of(dataclasses.replace(snapshot, reveal=False), 2, 10)
    assert door.bars[1].is_true
    assert not any(bar.is_true for bar in cat.bars)


def test_of_many_states_the_likeliest_show_and_the_true_one_only_if_revealed():
    model, probabilities = listed_model(250_000), np.zeros(250_000)
    probabilities[[7, 123_456, 249_999]] = 0.2, 0.5, 0.3
    snapshot = first_snapshot(model, state=np.array([42]), belief=over_all(probabilities))
    (chart,) = Charts(model).of(snapshot, 1, 10)
    assert [bar.label for bar in chart.bars] == ["123456", "249999", "7", "42"]
    assert chart.left_out == 249_996

    renderer, hidden = Renderer(model, "rgb_array"), dataclasses.replace(snapshot, reveal=False)
    twin = dataclasses.replace(hidden, state=np.array([7]))
    assert np.array_equal(renderer.render(hidden), renderer.render(twin))
    assert renderer.text(hidden) == renderer.text(twin)


def test_real_states_get_a_histogram():
    model = drifting_model(width=1)
    belief = WeightedStates(np.array([[-0.4], [0.2], [0.7], [2.5]]), np.array([0.1, 0.2, 0.3, 0.4]))
    snapshot = first_snapshot(model, state=np.array([0.5]), belief=belief)
    (chart,) = Charts(model).of(snapshot, 1, 6)
    assert chart.title == "state = 0.5"
    assert chart.bars == [
        ("−1 to 0", 0.1, False),
        ("0 to 1", 0.5, True),
        ("1 to 2", 0.0, False),
        ("2 to 3", 0.4, False),
    ]
    (chart,) = Charts(model).of(dataclasses.replace(snapshot, state=np.array([9.0])), 1, 6)
    assert chart.bars[-1] == ("9", 0.0, True)


@pytest.mark.parametrize("width", [1, 5, 40])
@pytest.mark.parametrize("spread", [0, 1e-9, 1, 1e30])
def test_real_states_stay_hidden(width, spread):
    model, rng = drifting_model(width), np.random.default_rng(0)
    belief = WeightedStates(1 + spread * rng.normal(size=(50, width)), np.full(50, 0.02))
    renderer = Renderer(model, "rgb_array")
    for shown in (None, belief):
        one = first_snapshot(model, belief=shown, reveal=False)
        other = dataclasses.replace(one, state=one.state + 1000)
        assert np.array_equal(renderer.render(one), renderer.render(other))
        assert renderer.text(one) == renderer.text(other)
        revealed = dataclasses.replace(one, reveal=True)
        assert not np.array_equal(renderer.render(one), renderer.render(revealed))


def test_signed_integer_states_get_a_bar_each():
    model = gym.make("pomdp/LightDark-v0").unwrapped.model
    belief = WeightedStates(np.array([[-2], [0]]), np.array([0.25, 0.75]))
    (chart,) = Charts(model).of(first_snapshot(model, state=np.array([-2]), belief=belief), 1, 10)
    assert chart.bars == [("−2", 0.25, True), ("−1", 0.0, False), ("0", 0.75, False)]


@pytest.mark.parametrize("index", range(len(AWKWARD_NAMES)))
def test_names_stay_text(index):
    model = listed_model(AWKWARD_NAMES, actions=AWKWARD_NAMES, name=AWKWARD_NAMES[index])
    renderer = Renderer(model, "rgb_array")
    for belief in (None, over_all([1 / 8] * 8)):
        snapshot = first_snapshot(model, state=np.array([index]), action=index, belief=belief)
        assert renderer.render(snapshot).shape == (544, 960, 3)
        lines = renderer.text(snapshot).split("\n")
        assert all(line.isprintable() and len(line) < 160 for line in lines)
    for kept in (r"\x1b[2J", "été Ωμέγα тигр", "虎", "[bold]<b>$x$ {0} %s", "long-end"):
        assert kept in renderer.text(snapshot)


def test_letters_that_the_font_lacks_can_be_told_apart():
    def drawn(text):
        canvas = Canvas((200, 40))
        canvas.text(text, (100, 20))
        return canvas.pixels().tobytes()

    assert drawn("左") != drawn("右")


@settings(max_examples=50)
@given(st.text(st.characters(), max_size=300), st.integers(60, 300))
def test_any_text_fits_its_width(text, width):
    assert Canvas((8, 8)).text(text, (0, 0), width=width).w <= width


def test_only_certainty_reads_as_certain():
    shown = [percent(each) for each in (0, 1e-6, 0.0302, 0.5, 0.9698, 0.99999, 1)]
    assert shown == ["0%", "<0.1%", "3.0%", "50%", "97.0%", ">99.9%", "100%"]


def test_a_users_scene_draws_inside_the_stage():
    class Flood(Scene):
        def draw(self, canvas, snapshot):
            canvas.box(canvas.surface.get_rect(), "#010203")

    model = listed_model(2)
    model.scene = Flood
    pixels = Renderer(model, "rgb_array").render(first_snapshot(model))
    assert (pixels == (1, 2, 3)).all(axis=2).sum() == STAGE.w * STAGE.h


@pytest.mark.parametrize("scene", ["no_such_module:Scene", "json:loads", None])
def test_what_is_no_scene_is_refused(scene):
    model = listed_model(2)
    model.scene = scene
    with pytest.raises(ValueError, match=f"subclass of Scene.*{scene}"):
        Renderer(model, "ansi")
