"""Which observations are new in their episodes. Paying for them makes an agent search."""

import numpy as np

from pomdp_gym.core.arrays import Array, Bools


class Novelty:
    def __init__(self, envs: int) -> None:
        self._seen: list[set[bytes]] = [set() for _ in range(envs)]

    def notice(self, rows: Array, first: Bools) -> Bools:
        """Whether each environment's step led somewhere new. A reset is no step."""
        new = np.zeros(len(rows), bool)
        for env, (seen, row) in enumerate(zip(self._seen, rows, strict=True)):
            if first[env]:
                seen.clear()
            new[env] = not first[env] and row.tobytes() not in seen
            seen.add(row.tobytes())
        return new
