"""The manual's Python, and a check of what it did."""

import numpy as np

import transom

u, v = (transom.Array((64, 48), halo=1, periodic=True) for _ in range(2))
u.local = np.add(*np.ogrid[u.slices])
with transom.exchanging_halos(u, v):
    total = u.local.sum()

columns = transom.Array(u.shape, grid=(1, 0))
columns.redistribute_from(u)
whole = columns.gather(root=0)

particles = transom.Records(np.zeros(transom.rank(), [("position", "f8", 3), ("id", "i8")]))
time = transom.Replicated(0.5)
row = transom.Block(np.ones((1, 10)), shape=(transom.size(), 10), start=(transom.rank(), 0))
state = {"u": u, "particles": particles, "time": time, "row": row}

with transom.Checkpoints("run") as saved:
    saved.save(100, state, {"solver": "leapfrog"}, background=True)
    steps = [checkpoint.step for checkpoint in saved.list()]
    saved.restore(state, step=steps[-1])
    corner = saved.read_part(100, "u", np.s_[:4, :4])

last = transom.load("run")
print(last.step, last.metadata["solver"], last["u"].mean(), last["particles"]["id"])

assert total == last["u"][u.slices].sum() and np.array_equal(corner, last["u"][:4, :4])
assert np.array_equal(whole, last["u"]) if transom.rank() == 0 else whole is None
