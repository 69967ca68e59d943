"""Seeded damage to a model file, with the checksum made right so that the loaders are reached."""

import copy
import hashlib
import json
import random
import re
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import safetensors.numpy

from recurra.graph.nodes import LEAVES, POINTWISE, REDUCTIONS
from recurra.modelfile import format

NUMBERS = [-1, 0, 1, 2, 3, 255, 10**4, 10**6, 2**31, 10**12, 2**64, 10**400, 0.5, 1e-40, 1e300]
JUNK = [
    *NUMBERS,
    float("nan"),
    None,
    True,
    "",
    " ",
    "x",
    "\ud800",
    "(",
    [],
    [""],
    [[]],
    {},
    {"": 1},
]
OPERATIONS = sorted({*LEAVES, *POINTWISE, *REDUCTIONS, "matmul", "matmul_transposed", "slice"})
DTYPES = [np.bool_, np.int8, np.uint8, np.int32, np.uint32, np.int64, np.float16, np.float64]


def corrupted(file, seed, version=format.FORMAT):
    """The bytes of a damaged copy of a `ModelFile`, and what was done to it."""
    draw = random.Random(seed)
    file = replace(file, settings=json.loads(json.dumps(file.settings)), tensors=dict(file.tensors))
    kind = draw.choice(["bytes", "header", "tensor", "tensor", "setting", "setting", "graph"])
    graphs = list(_graphs(file.settings))
    if kind == "tensor":
        note = _damage_tensor(file.tensors, draw)
    elif kind == "graph" and graphs:
        note = _damage_graph(draw.choice(graphs), draw)
    elif kind in ("setting", "graph"):
        note = _damage_json(file.settings, draw)

    record, tensors = {"format": version, "task": file.task}, file.tensors
    if file.int8:
        with np.errstate(all="ignore"):
            record["deflated"], tensors = format.pack(json.dumps(file.settings), tensors)
        if kind == "header":
            note = (
                _damage_json(record["deflated"], draw)
                if seed % 2
                else _damage_tensor(tensors, draw)
            )
    else:
        record["settings"] = file.settings
    data = _unsealed(record, tensors)
    if kind == "bytes":
        data, note = _damage_bytes(bytearray(data), draw)
    elif kind == "header" and not file.int8:
        data, note = _damage_header(data, draw)
    return _with_checksum(data), f"{kind}: {note}"


def sealed(record, tensors):
    """The bytes of a file with a right checksum, whatever it holds."""
    return _with_checksum(_unsealed(record, tensors))


@contextmanager
def little_memory(more=1_000_000_000):
    """On Linux, make it an error to map this many more bytes, even if they are never touched."""
    status = Path("/proc/self/status")
    if not status.exists():
        yield
        return
    import resource

    before = resource.getrlimit(resource.RLIMIT_AS)
    mapped = 1024 * int(re.search(r"VmSize:\s*(\d+)", status.read_text())[1])
    resource.setrlimit(resource.RLIMIT_AS, (mapped + more, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_AS, before)


def _unsealed(record, tensors):
    arrays = {name: np.asarray(tensor, order="C") for name, tensor in tensors.items()}
    return safetensors.numpy.save(arrays, {"recurra": json.dumps({"checksum": "0" * 64, **record})})


def _with_checksum(data):
    return data.replace(b"0" * 64, hashlib.sha256(data).hexdigest().encode(), 1)


def _damage_bytes(data, draw):
    header = 8 + int.from_bytes(data[:8], "little")
    place = draw.randrange(draw.choice([header, len(data)]))
    how = draw.choice(["flip", "flip", "digit", "overwrite", "cut", "insert"])
    if how == "flip":
        data[place] ^= 1 << draw.randrange(8)
    elif how == "digit":
        place = draw.choice([digit.start() for digit in re.finditer(rb"[1-9]", data[:header])])
        data[place] = draw.choice(b"0123456789")
    elif how == "overwrite":
        data[place : place + 64] = draw.randbytes(len(data[place : place + 64]))
    else:
        data[place : place + 4] = draw.randbytes(0 if how == "cut" else 9)
    return bytes(data), f"{how} at {place}"


def _damage_header(data, draw):
    end = 8 + int.from_bytes(data[:8], "little")
    header = json.loads(data[8:end])
    metadata = header.pop("__metadata__")
    note = _damage_json(header, draw)
    text = json.dumps({"__metadata__": metadata, **header}).encode()
    return len(text).to_bytes(8, "little") + text + data[end:], note


def _damage_tensor(tensors, draw):
    name = draw.choice(sorted(tensors))
    tensor = np.array(tensors.pop(name), ndmin=1)
    axis = draw.randrange(tensor.ndim)

    def with_extreme(share):
        kind = np.finfo if tensor.dtype.kind == "f" else np.iinfo
        limits = np.iinfo(np.uint8) if tensor.dtype == bool else kind(tensor.dtype)
        extremes = [0, 1, limits.max, limits.min, limits.max // 2]
        if kind is np.finfo:
            extremes += [np.nan, np.inf, -1, 9999, -9999, limits.tiny]
        places = draw.sample(range(tensor.size), int(np.ceil(share * tensor.size)))
        tensor.flat[places] = draw.choice(extremes)
        return tensor

    changes = {
        "dropped": lambda: None,
        "shorter": lambda: np.delete(tensor, slice(1), axis),
        "longer": lambda: np.concatenate([tensor, tensor], axis),
        "emptied": lambda: np.delete(tensor, slice(None), axis),
        "vast and empty": lambda: np.empty(
            [0 if n == axis else 2 ** (40 // tensor.ndim + 9) for n in range(tensor.ndim)],
            tensor.dtype,
        ),
        "transposed": lambda: tensor.T,
        "reversed": lambda: np.flip(tensor, axis),
        "flat": tensor.ravel,
        "deeper": lambda: tensor[None],
        "scalar": lambda: np.ones((), tensor.dtype),
        "recast": lambda: tensor.astype(draw.choice(DTYPES)),
        "another": lambda: tensors[draw.choice(sorted(tensors))],
        "one extreme": lambda: with_extreme(1e-9),
        "some extreme": lambda: with_extreme(0.1),
        "all extreme": lambda: with_extreme(1),
    }
    how = draw.choice(sorted(changes))
    with np.errstate(all="ignore"):
        if (changed := changes[how]()) is not None:
            tensors[name] = changed
    return f"{name} {how}"


def _damage_json(parent, draw):
    """Change one value, at any depth."""
    path = []
    while True:
        key = draw.choice(list(parent) if isinstance(parent, dict) else range(len(parent)))
        path.append(key)
        value = parent[key]
        if not (value and isinstance(value, dict | list) and draw.random() < 0.8):
            break
        parent = value
    options = [draw.choice(JUNK), draw.choice(list(_children(parent)))]
    if isinstance(value, bool):
        options += [not value] * 2
    elif isinstance(value, int | float):
        options += [value + 1, value - 1, 2 * value, *draw.sample(NUMBERS, 4)]
    elif isinstance(value, str | list):
        options += [value[:-1], value[:0], value * 2, value[::-1]]
    if draw.random() < 0.1:
        del parent[key]
        return f"{path} dropped"
    parent[key] = copy.deepcopy(draw.choice(options))
    return f"{path} = {parent[key]!r:.60}"


def _damage_graph(graph, draw):
    """Mostly changes that look right at a glance: a known operation, an earlier argument."""
    position = draw.randrange(len(graph["nodes"]))
    node, other = graph["nodes"][position], draw.choice(graph["nodes"])
    how = draw.choice(["operation", "arguments", "width", "label", "result", "sizes", "any"])
    if how == "operation":
        node[0] = draw.choice(OPERATIONS)
    elif how == "arguments":
        node[1] = [draw.randrange(-1, position + 2) for _ in node[1] or [0]]
    elif how == "width":
        node[2] = draw.choice([node[2] + 1, other[2], *NUMBERS])
    elif how == "label":
        node[3] = other[3]
    elif how == "result":
        graph["results"][-1] = position
    elif how == "sizes":  # All together, so that the graph itself stays sound.
        old, new = node[2], draw.choice([1, node[2] + 1, 2**20])
        for item, at in [
            *((n, 2) for n in graph["nodes"]),
            *((p, 1) for p in graph["inputs"] + graph["states"]),
        ]:
            item[at] = new if item[at] == old else item[at]
    else:
        return _damage_json(graph, draw)
    return f"{how} of node {position}, now {node!r:.60}"


def _children(value):
    return value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()


def _graphs(value):
    if isinstance(value, dict) and "nodes" in value:
        yield value
    else:
        for child in _children(value):
            yield from _graphs(child)
