"""The grid latent: motions learned from views, the map that they give, and routes in it."""

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from scipy.sparse.csgraph import shortest_path

import pomdp_agents
from pomdp_agents.model_based.latentplan.grid import MAP, GridModel
from pomdp_agents.model_based.latentplan.odometry import moved

QUICK = {"envs": 8, "random_steps": 2400, "update_period": 2400, "width": 8, "categories": 24}
FLOOR, WALL, GOAL, AGENT, GHOST = 10, 20, 30, 40, 50
MOVES = np.array([(-1, 0), (0, 1), (1, 0), (0, -1)])


class Overhead(gym.Env):
    """A new 9×9 maze in each episode, seen from above in 5×7 cells, with the agent drawn."""

    observation_space, action_space = spaces.Box(0, 255, (5, 7), np.uint8), spaces.Discrete(4)

    def __init__(self, slip=0.0, walls=0.25):
        self.slip, self.walls = slip, walls

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        inside = np.where(self.np_random.random((9, 9)) < self.walls, WALL, FLOOR)
        self.world, self.time = np.pad(inside, 3, constant_values=WALL), 0
        cells = 3 + np.array(np.divmod(self.np_random.choice(81, 2, replace=False), 9)).T
        self.place, self.world[tuple(cells.T)] = cells[0], (FLOOR, GOAL)
        return self.view(), {}

    def step(self, action):
        ahead, self.time = self.place + MOVES[action], self.time + 1
        if self.world[tuple(ahead)] != WALL and self.np_random.random() >= self.slip:
            self.place = ahead
        found = bool(self.world[tuple(self.place)] == GOAL)
        return self.view(), float(found), found, self.time == 30, {}

    def view(self):
        row, column = self.place
        view = self.world[row - 2 : row + 3, column - 3 : column + 4].astype(np.uint8)
        view[2, 3] = AGENT
        return view


def trained(env, **settings):
    return pomdp_agents.make("latentplan", env, seed=0, **QUICK | settings).learn(2400)


@pytest.fixture(scope="module")
def rooms():
    return trained("pomdp/FourRooms-v0")


@pytest.fixture(scope="module")
def overhead():
    return trained(Overhead)


def walk(agent, env, seed, steps):
    """The belief after each of some random steps."""
    rng, encoder = np.random.default_rng(seed), agent.encoder
    belief = encoder.initial(env.reset(seed=seed)[0])
    for _ in range(steps):
        action = int(rng.integers(min(env.action_space.n, 4)))
        observation, _, terminated, truncated, info = env.step(action)
        if terminated or truncated:
            return
        belief = encoder.update(belief, action, observation)
        yield agent.model.parts(belief[None]), info


def test_it_learns_minigrids_turns_and_what_blocks_a_step(rooms):
    model, found = rooms.model, rooms.model.odometry
    assert (rooms.settings["latent"], rooms.settings["backups"]) == ("grid", "real")
    # The agent is at [3, 6] of the view, and turns about that cell. It walks toward [3, 0].
    assert model.own_place == 3j
    # After a left turn, the cell ahead (place 2j) is the one that was on the left (−1 + 3j).
    assert [moved(motion, 2j) for motion in found.motions] == [-1 + 3j, 1 + 3j, 1j, *[2j] * 4]
    assert [moved(motion, 3j) for motion in found.motions[:2]] == [3j, 3j]
    assert found.palette[:3].argmax(1).tolist() == [0, 1, 2]  # unseen, empty, wall
    assert found.moving[2, 1:3] == pytest.approx([1, 0], abs=0.02)


def test_the_map_of_four_rooms_is_the_true_one(rooms):
    env = gym.make("pomdp/FourRooms-v0")
    for seed in range(4):
        for parts, info in walk(rooms, env, seed, 99):
            x, y, heading = info["state"][:3]
            mapped = parts["tiles"].reshape(MAP)
            rows, columns = np.nonzero(mapped)
            right, ahead = rows - MAP[0] // 2, MAP[1] // 2 + 3 - columns
            places = x + 1j * y + 1j**heading * (ahead + 1j * right)
            true = np.pad(env.unwrapped.model.walls(info["state"]), 7, constant_values=True)
            walls = true[places.real.round().astype(int) + 7, places.imag.round().astype(int) + 7]
            assert np.array_equal(mapped[rows, columns] == 2, walls)


@pytest.mark.parametrize("slip", [0, 0.2])
def test_an_overhead_view_is_mapped_even_if_steps_slip(slip):
    agent, env, right = trained(lambda: Overhead(slip)), Overhead(slip), []
    found = agent.model.odometry
    assert found.motions.tolist() == [[0, *move] for move in MOVES.tolist()]
    assert sorted(found.palette[1:, 0]) == [FLOOR, WALL, GOAL]
    for seed in range(8):
        for parts, _ in walk(agent, env, seed, 25):
            mapped = parts["tiles"].reshape(MAP).astype(int)
            cells = np.argwhere(mapped)
            true = env.world[tuple((cells - np.array(MAP) // 2 + env.place).T)]
            right.append(np.array_equal(found.palette[mapped[tuple(cells.T)], 0], true))
    assert len(right) > 100
    assert all(right)


@pytest.mark.parametrize("shape", [(5, 5, 5), (5, 5, 41), (6, 5, 5)])
def test_one_hot_tiles_give_the_same_motions_wherever_their_channels_are(shape):
    class OneHot(Overhead):
        observation_space = spaces.Box(0, 1, shape, np.uint8)

        def view(self):
            view = np.eye(max(shape), dtype=np.uint8)[super().view()[:, 1:-1] // 10]
            return view if view.shape == shape else view.transpose(2, 0, 1)

    motions = trained(OneHot).model.odometry.motions
    assert motions.tolist() == [[0, *move] for move in MOVES.tolist()]


def test_routes_enter_the_unknown_in_a_maze_that_is_mostly_wall():
    model = trained(lambda: Overhead(walls=0.6)).model
    assert (model.odometry.moving[:, 0] < 0.5).all()
    assert model.would_move(np.zeros((1, MAP[0] * MAP[1]))).all()


def test_it_learns_to_explore_before_it_has_met_any_reward():
    class Barren(Overhead):
        def step(self, action):
            view, _, _, truncated, info = super().step(action)
            self.visited.add(tuple(self.place))
            return view, 0.0, False, truncated, info

    def cells_visited(agent):
        env, counts = Barren(), []
        for seed in range(20):
            env.visited, view = set(), env.reset(seed=seed)[0]
            agent.reset(seed)
            for _ in range(30):
                view = env.step(agent.act(view))[0]
            counts.append(len(env.visited))
        return np.mean(counts)

    Barren.visited = set()
    agent = trained(Barren, update_period=24, width=32)
    assert cells_visited(agent) > 1.4 * cells_visited(pomdp_agents.make("random", Barren()))


def test_a_thing_that_moves_is_a_tile_and_not_a_shadow():
    class Haunted(Overhead):
        def view(self):
            view = super().view()
            view[(view == FLOOR) & (self.np_random.random(view.shape) < 0.04)] = GHOST
            return view

    assert GHOST in trained(Haunted).model.odometry.palette[1:]


def test_the_route_to_the_goal_is_the_shortest(overhead):
    model, palette = overhead.model, overhead.model.odometry.palette[:, 0].tolist()
    env, cells, checked = Overhead(), np.array(list(np.ndindex(15, 15))), 0
    for seed in range(10):
        env.reset(seed=seed)
        mapped = np.zeros(MAP, np.int8)
        where = tuple((cells - env.place + np.array(MAP) // 2).T)
        mapped[where] = [palette.index(tile) for tile in env.world.flat]
        free = env.world.ravel() != WALL
        adjacent = (np.abs(cells[:, None] - cells).sum(-1) == 1) & free & free[:, None]
        steps = shortest_path(adjacent, indices=np.argmax(env.world == GOAL)).reshape(15, 15)
        after = steps[tuple((env.place + MOVES).T)]
        routes = model.plan(mapped.reshape(1, -1), np.ones((1, mapped.size), np.float32))[0, :, 0]
        if np.isfinite(after.min()):
            assert after[routes.argmax()] == after.min()
            assert 48 * (1 - routes.max()) == pytest.approx(after.min(), abs=0.5)
            checked += 1
        else:
            assert not routes.any()
    assert checked >= 5


def test_it_is_saved_trained_on_and_drawn(rooms, tmp_path):
    rooms.save(tmp_path / "agent")
    loaded = pomdp_agents.load(tmp_path / "agent")
    first, second = (list(walk(each, each.env, 0, 20))[-1][0] for each in (rooms, loaded))
    assert all(np.array_equal(first[name], second[name]) for name in first)
    assert torch.equal(*(torch.cat([x.flatten() for x in a.weights()]) for a in (rooms, loaded)))
    loaded.learn(100).plot_latent(tmp_path / "map.png")
    assert (tmp_path / "map.png").read_bytes().startswith(b"\x89PNG")


def test_images_that_no_motion_explains_get_no_map():
    class Shuffled(Overhead):
        def view(self):
            return self.np_random.choice([FLOOR, WALL, GOAL], (5, 7)).astype(np.uint8)

    agent = trained(Shuffled)
    assert not isinstance(agent.model, GridModel)
    assert (agent.settings["latent"], agent.settings["categories"]) == ("categorical", 1)


def test_a_grid_latent_is_refused_where_it_cannot_work():
    with pytest.raises(ValueError, match="must hold one image, of at most 15 cells a side"):
        pomdp_agents.make("latentplan", "pomdp/Tiger-v0", latent="grid")
    with pytest.raises(ValueError, match='backups="imagined" does not go with this latent'):
        pomdp_agents.make("latentplan", "pomdp/FourRooms-v0", latent="grid", backups="imagined")
