"""All that a checkpoint can hold. usage: checkpoints.py save|restore|look"""

import io
import os
import subprocess
import sys
import warnings
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

import transom
from transom import Block, Records, Replicated

FOLDER = Path("saved & kept")
FIELDS = [("kind", "u1"), ("position", "f8", (3,)), ("spin", [("up", "?"), ("phase", "c8")])]
PARTICLE = np.dtype(FIELDS, align=True)


def whole(step):
    return np.arange(6 * 8 * 5.0).reshape(6, 8, 5) + step


def particles(step, rank):
    rows = np.zeros(step * rank, PARTICLE)
    rows["kind"], rows["position"], rows["spin"]["phase"] = rank, np.arange(len(rows))[:, None], 1j * step
    return rows


def state(rank, size):
    rows = [Block(np.zeros((1, 16), "f4")[:, ::2], (6, 8), (row, 0)) for row in range(rank, 6, size)]
    field = transom.Array((6, 8, 5), halo=1, order="F")
    others = {"time": Replicated(0.0), "table": Replicated(np.zeros((2, 3), "i2")), "none": Records(np.zeros((0, 3)))}
    return {"field": field, "rows": rows, "p": Records(np.zeros(2, PARTICLE)), **others}


def save(rank, size):
    arrays = state(rank, size)
    with transom.Checkpoints(FOLDER, keep=3) as saved:
        assert saved.restore(arrays) is None and saved.list() == [] and len(arrays["p"].data) == 2
        for step in (1, 2, 3):
            arrays["field"].local = whole(step)[arrays["field"].slices]
            for row in arrays["rows"]:
                row.data[:] = whole(step)[row.start[0], :, 0]
            arrays |= {"p": Records(particles(step, rank)), "time": Replicated(step / 4)}
            arrays["table"].data[:] = step
            saved.save(step, arrays, {"note": step * 1.5}, background=step == 2)
    with transom.Checkpoints("in-levels", levels=True) as saved:
        assert saved.is_due(1e9)
        saved.save(4, arrays)
        assert not saved.is_due(1e9) and saved.restore(arrays).step == 4


def restore(rank, size):
    arrays = state(rank, size)
    with transom.Checkpoints(str(FOLDER)) as saved:
        listed = saved.list()
        assert [(it.step, it.shapes["p"], it.metadata["note"]) for it in listed][1] == (2, (6,), "3.0")
        assert listed[0].dtypes["p"] == np.dtype(FIELDS) and listed[0].shapes["time"] == ()
        for chosen, step in ((None, 3), (2, 2)):
            assert saved.restore(arrays, chosen).step == step
            assert np.array_equal(arrays["field"].local, whole(step)[arrays["field"].slices])
            assert all(np.array_equal(it.data[0], whole(step)[it.start[0], :, 0]) for it in arrays["rows"])
            assert arrays["time"].data == step / 4 and (arrays["table"].data == step).all()
            parts = [particles(step, it) for it in range(3)]
            own = parts[rank] if size == 3 else np.array_split(np.concatenate(parts), size)[rank]
            assert np.array_equal(arrays["p"].data, own) and arrays["none"].data.shape == (0, 3)
        where = np.s_[rank:, -3:]
        assert np.array_equal(saved.read_part(1, "field", where), whole(1)[where])


def look():
    loaded = transom.load(FOLDER)
    assert (loaded.step, loaded.metadata, loaded["time"]) == (3, {"note": "4.5"}, 0.75)
    assert isinstance(loaded["field"], np.memmap) and not loaded["field"].flags.writeable
    assert np.array_equal(loaded["field"], whole(3)) and list(loaded["p.counts"]) == [0, 3, 6]
    assert np.array_equal(loaded["p"], np.concatenate([particles(3, it) for it in range(3)]).astype(FIELDS))
    for name, array in loaded.items():
        np.save(file := io.BytesIO(), array)
        assert file.getvalue() == (loaded.folder / f"{name}.npy").read_bytes(), name
    assert transom.load(FOLDER, 1).step == transom.load(FOLDER / "checkpoint-000001").step == 1
    released = transom.load(Path(__file__).parent.parent / "data/format-1")
    assert (released.step, released["field"].shape) == (42, (50, 30))

    subprocess.run([f"{os.environ['PREFIX']}/bin/transom", "checkpoint", "export", FOLDER], check=True)
    shown = {}
    for grid in ElementTree.parse(FOLDER / "checkpoints.xdmf").iterfind("Domain/Grid/Grid"):
        for attribute in grid.iterfind("Attribute"):
            item = attribute.find("DataItem")
            dtype = item.get("NumberType")[0].lower() + item.get("Precision")
            data = np.fromfile(FOLDER / item.text, dtype, offset=int(item.get("Seek")))
            shown[attribute.get("Name"), grid.find("Time").get("Value")] = data.reshape(
                [int(it) for it in item.get("Dimensions").split()]
            )
    assert {name for name, _ in shown} == {"field", "rows", "table"}
    assert np.array_equal(shown["field", "2"].T, whole(2)) and np.array_equal(shown["rows", "3"][0], whole(3)[..., 0])

    with open(loaded.folder / "p.npy", "r+b") as file:
        file.seek(-1, os.SEEK_END)
        file.write(b"\x55")
    with warnings.catch_warnings(record=True) as heard:
        warnings.simplefilter("always")
        assert transom.load(FOLDER).step == 2 and "p.npy has the checksum" in str(heard[0].message)
    for folder, step, kind in ((FOLDER, 3, OSError), (FOLDER, 4, FileNotFoundError), ("none", None, FileNotFoundError)):
        try:
            transom.load(folder, step)
        except kind:
            continue
        raise AssertionError((folder, step))


if sys.argv[1] == "look":
    look()
else:
    globals()[sys.argv[1]](transom.rank(), transom.size())
