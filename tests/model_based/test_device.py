"""Training, saving and acting on a pretend accelerator, which is as strict as a real one."""

import gymnasium as gym
import numpy as np
import pytest
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

import pomdp_agents

DEVICE = torch.device("cpu:1")
QUICK = {
    "envs": 2,
    "update_period": 16,
    "random_steps": 16,
    "batch_size": 4,
    "slice_length": 6,
    "width": 8,
}
PLANS = QUICK | {"candidates": 4, "samples": 2, "caution": 0}


def tensors_in(value):
    if isinstance(value, list | tuple):
        return [tensor for each in value for tensor in tensors_in(each)]
    return [value] if isinstance(value, Tensor) else []


def is_there(value):
    return vars(value).get("there", False) if isinstance(value, Tensor) else value is DEVICE


class Accelerator(TorchFunctionMode):
    """Marks the tensors on DEVICE, and refuses to mix them with others or show them to NumPy."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs, name = kwargs or {}, function.__name__
        given = tensors_in([args, *kwargs.values()])
        there = any(map(is_there, given))
        if function == Tensor.device.__get__ and there:
            return DEVICE
        if name in ("numpy", "__array__") and there and not kwargs.get("force"):
            raise TypeError("NumPy cannot read a tensor on the device")
        if name in ("to", "cpu"):
            targets = [
                x
                for x in (*args[1:], kwargs.get("device"))
                if isinstance(x, Tensor | torch.device | str)
            ]
            if targets or name == "cpu":
                there = any(
                    is_there(x) or (isinstance(x, torch.device) and x == DEVICE) for x in targets
                )
                args = args[0].clone(), *args[1:]
        elif function == Tensor.data.__set__:
            args[0].there = any(map(is_there, tensors_in(args[1])))
        elif kwargs.get("device") is not None:
            there = kwargs["device"] == DEVICE
        elif there and name not in ("copy_", "_has_compatible_shallow_copy_type"):
            # As on a GPU, an index and a single number may be on the CPU.
            checked = [args[0], *tensors_in(args[2:])] if name.endswith("item__") else given
            if any(each.ndim and not is_there(each) for each in checked):
                raise RuntimeError(f"{name} got tensors on two devices")
        result = function(*args, **kwargs)
        for each in tensors_in(result):
            if not any(each is argument for argument in given):
                each.there = there
        return result


class Screen(gym.Env):
    observation_space = gym.spaces.Tuple(
        [gym.spaces.Box(0, 9, (4, 4), np.uint8), gym.spaces.Box(0, 1)]
    )
    action_space = gym.spaces.Box(-1, 1)

    def reset(self, *, seed=None, options=None):
        return self.observation_space.sample(), {}

    def step(self, action):
        observation = self.observation_space.sample()
        return observation, 1.0, bool(observation[1] < 0.3), False, {}


def test_the_pretence_catches_mistakes():
    with Accelerator():
        there = torch.ones(2).to(DEVICE)
        assert (there + torch.ones(2, device=there.device)).cpu().numpy().tolist() == [2, 2]
        with pytest.raises(RuntimeError, match="two devices"):
            there.exp() + torch.ones(2)
        with pytest.raises(TypeError, match="NumPy"):
            there.exp().numpy()


def battleship():
    return gym.make("pomdp/Battleship-v0", size=5, ships=[2], max_episode_steps=4)


@pytest.mark.parametrize(
    ("name", "env", "settings"),
    [
        ("dreamer", battleship, QUICK | {"imagined_steps": 2, "penalty_warmup": 1}),
        ("dreamer", Screen, QUICK | {"imagined_steps": 2}),
        ("latentplan", battleship, PLANS | {"backups": "real", "clock": True, "recency": 0.5}),
        ("latentplan", Screen, PLANS),
        ("latentplan", "pomdp/LightDark-v0", PLANS | {"latent": "factored"}),
        ("latentplan", "pomdp/Tiger-v0", PLANS | {"latent": "true"}),
    ],
)
def test_every_tensor_is_on_the_device(name, env, settings):
    with Accelerator():
        agent = pomdp_agents.make(name, env, seed=0, device=str(DEVICE), **settings)
        agent.learn(24).learn(24)
        assert agent.losses
        assert all(map(is_there, agent.networks.parameters()))
        observation, info = agent.env.reset(seed=0)
        for _ in range(2):
            action = agent.act(observation, action_mask=info.get("action_mask"))
            assert action in agent.env.action_space
