"""Players of the memory tasks that see only observations. Each yields actions and is sent them."""

import itertools

import numpy as np


def play(env, player, seed, translate=lambda action: action):
    """The return and length of one episode."""
    observation, _ = env.reset(seed=seed)
    moves = player(observation)
    action, total = next(moves), 0.0
    for length in itertools.count(1):
        observation, reward, terminated, truncated, _ = env.step(translate(action))
        total += reward
        if terminated or truncated:
            return total, length
        action = moves.send(observation)
    return None


def at_random(actions, rng):
    def player(observation):
        while True:
            yield int(rng.integers(actions))

    return player


def in_order(actions):
    def player(observation):
        for action in itertools.cycle(range(actions)):  # noqa: UP028 (it is sent observations)
            yield action

    return player


def repeat_previous(k):
    def player(card):
        seen = [card]
        while True:
            seen.append((yield int(seen[max(len(seen) - k, 0)])))

    return player


def repeat_first(card):
    while True:
        yield int(card)


def recite(observation):
    cards = [observation[1]]
    while observation[0]:
        observation = yield 0
        cards.append(observation[1])
    while True:
        yield int(cards.pop())


def count(observation):
    counts = np.zeros(13, int)
    while True:
        counts[observation[0]] += 1
        observation = yield int(counts[observation[1]])


def stay_while_winning(arms):
    def player(won):
        arm = 0
        while True:
            arm = arm if (yield arm) else (arm + 1) % arms

    return player


def follow_cue(observation):
    if not observation[1]:
        observation = yield 2
    turn = 1 if observation[1] > 0 else 3
    while not observation[0]:
        observation = yield 0
    yield turn


def ask_then_drive(observation):
    while not observation[2]:
        observation = yield 2
    force = 1 + int(observation[2])
    while True:
        yield force


def look_then_walk(bits):
    """MinigridMemory: turn to see the cue, walking back only as far as needed."""

    def view():
        return bits[:-4].reshape(7, 7, 5).argmax(axis=2)

    def objects():
        return view()[view() >= 3].tolist()

    if view()[2, 6] >= 3:
        cue = view()[2, 6]
    else:
        bits = yield 0
        if view()[:3, 5].max() >= 3:
            (cue,) = objects()[:1]
            bits = yield 1
        else:
            bits = yield 0
            while view()[4].max() < 3:
                bits = yield 2
            cue = view()[4].max()
            yield 1
            bits = yield 1
    while view()[3, 5] != 2:
        bits = yield 2
    yield 0 if view()[1, 6] == cue else 1
    yield 2
