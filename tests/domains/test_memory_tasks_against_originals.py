"""The memory tasks beside popgym's and Minigrid's own."""

import gymnasium as gym
import memory_task_players as players
import minigrid  # noqa: F401
import numpy as np
import popgym  # noqa: F401
import pytest
from scipy import stats

import pomdp_gym
from pomdp_agents.evaluation.best_known import remember_pairs

LEVELS = ["Easy", *(pytest.param(level, marks=pytest.mark.slow) for level in ("Medium", "Hard"))]
SKILLED = {
    "RepeatPrevious": lambda model: [players.repeat_previous(k) for k in (1, 4, 5, 32, 64)],
    "RepeatFirst": lambda model: [players.repeat_first],
    "Autoencode": lambda model: [players.recite],
    "CountRecall": lambda model: [players.count],
    "Concentration": lambda model: [lambda _: remember_pairs(model.rules.cards)],
    "MineSweeper": lambda model: [],
    "Bandit": lambda model: [players.stay_while_winning(model.arms)],
}


@pytest.mark.parametrize("level", LEVELS)
@pytest.mark.parametrize("family", SKILLED)
def test_returns_and_lengths_have_popgyms_distribution(family, level):
    ours = gym.make(f"pomdp/{family}{level}-v0")
    name = family.replace("Bandit", "MultiarmedBandit")
    theirs, model = gym.make(f"popgym-{name}{level}-v0").unwrapped, ours.unwrapped.model
    translate = (lambda cell: divmod(cell, model.rules.columns)) if "Mine" in family else int
    assert family == "Autoencode" or ours.observation_space == theirs.observation_space
    assert family == "MineSweeper" or ours.action_space == theirs.action_space
    unskilled = [
        players.at_random(model.action_count, np.random.default_rng(0)),
        players.in_order(model.action_count),
    ]
    for player in unskilled + SKILLED[family](model):
        seeds = range(min(2000, 20_000 // model.max_steps + 50))
        first = np.round([players.play(ours, player, seed) for seed in seeds], 6)
        second = np.round([players.play(theirs, player, seed, translate) for seed in seeds], 6)
        assert (stats.ks_2samp(first, second, method="asymp").pvalue > 1e-4).all()


@pytest.mark.parametrize("level", ["Easy", "Medium", "Hard"])
def test_concentration_replays_popgyms_games(level):
    ours = gym.make(f"pomdp/Concentration{level}-v0")
    theirs, cards = gym.make(f"popgym-Concentration{level}-v0").unwrapped, ours.action_space.n
    for seed in range(5):
        theirs.reset(seed=seed)
        ours.reset(options={"state": np.r_[cards, cards, 0, theirs.state, np.zeros(cards, int)]})
        for action in np.random.default_rng(seed).integers(16, size=2 * cards).tolist():
            got, expected = ours.step(action), theirs.step(action)
            assert np.array_equal(got[0], expected[0])
            assert got[1:4] == pytest.approx(expected[1:4])


@pytest.mark.parametrize(
    ("name", "settings"),
    [("S7", {"size": 7}), ("S13", {}), ("S17Random", {"size": 17, "random_length": True})],
)
def test_minigrid_memory_replays_minigrids_episodes(name, settings):
    ours = gym.make("pomdp/MinigridMemory-v0", **settings)
    theirs, rng = gym.make(f"MiniGrid-Memory{name}-v0").unwrapped, np.random.default_rng(0)
    kind_of_code, endings = np.array([0, 1, 2, -1, -1, 3, 4]), []
    for seed in range(12):
        expected = theirs.reset(seed=seed)
        middle, end = theirs.height // 2, theirs.success_pos[0] - 1
        places = (1, middle - 1), (end + 1, middle - 2)
        cue, north = (theirs.grid.get(*place).type == "ball" for place in places)
        got = ours.reset(options={"state": [theirs.agent_pos[0], 1, 0, end, cue, north, 0]})
        while True:
            view = got[0][:-4].reshape(7, 7, 5).argmax(axis=2)
            assert np.array_equal(view, kind_of_code[expected[0]["image"][:, :, 0]])
            assert got[0][-4:].argmax() == expected[0]["direction"]
            if any(got[2:4]):
                break
            action = int(rng.choice(7, p=[0.17, 0.17, 0.58, 0.02, 0.02, 0.02, 0.02]))
            got, expected = ours.step(action), theirs.step(action)
            assert got[1:4] == expected[1:4]
        endings.append(got[1] > 0)
    assert any(endings)
    assert not all(endings)


@pytest.mark.parametrize(
    ("name", "file"),
    [
        ("Cheese", "cheese.95.POMDP"),
        ("Grid4x3", "4x3.95.POMDP"),
        ("Shuttle", "shuttle.95.POMDP"),
        ("Hallway", "Hallway.pomdp"),
    ],
)
def test_a_textbook_model_has_its_files_tables(name, file, corpus):
    ours = gym.make(f"pomdp/{name}-v0").unwrapped.model.tables
    theirs = pomdp_gym.read_model(corpus / "classic" / file).tables
    assert ours.start == pytest.approx(theirs.start, abs=1e-5)
    assert ours.expected_reward == pytest.approx(theirs.expected_reward)
    for step in np.ndindex(ours.action_count, ours.observation_count - 1):
        assert abs(ours.continuing(*step) - theirs.continuing(*step)).max() < 1e-4
