"""Ink spreads over a surface that wraps around. usage: ink.py LAST_STEP"""

import sys

import numpy as np

import transom

last = int(sys.argv[1]) if len(sys.argv) > 1 else 10
ink = transom.Array((60, 48), halo=1, periodic=True)
i, j = np.ogrid[ink.slices]
ink.local = (7 * i + 3 * j) % 11

with transom.Checkpoints("ink") as saved:
    restored = saved.restore({"ink": ink})
    first = restored.step if restored else 0
    for step in range(first + 1, last + 1):
        ink.exchange_halos()
        u = ink.with_halos
        ink.local = ((u[:-2, 1:-1] + u[2:, 1:-1]) + (u[1:-1, :-2] + u[1:-1, 2:])) / 4
        if step % 10 == 0:
            saved.save(step, {"ink": ink})

if transom.rank() == 0:
    print(f"Python went from step {first} to {last}")
