"""Pieces of sweep files."""

TIGER = 'environments = ["Tiger"]\nseeds = 2\nepisodes = 30\nsteps = 100\n'
COIN = """
seeds = 1
episodes = 2
[[environments]]
name = "coin.pomdp"
settings = { max_steps = 3 }
optimum = 2
"""


def agent(name, *lines):
    return "\n".join(["[[agents]]", f'name = "{name}"', *lines, ""])
