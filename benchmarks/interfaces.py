"""Every feature, through Python and the command, for every task, beside its limit.

    python benchmarks/interfaces.py [--only REGEX] [--rounds N] [--folder KEPT]

`--only` is sought in a row's first four cells, as in "eval command slots large". Times are the
processor's, on one thread. It needs Linux, and prints a Markdown table.
"""

import os

os.environ["OMP_NUM_THREADS"] = "1"  # NumPy and PyTorch read it as they are imported.
os.environ["KINETO_LOG_LEVEL"] = "6"  # Quiets PyTorch's profiler.

import argparse
import compileall
import gc
import json
import random
import re
import resource
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache, cached_property, partial
from itertools import accumulate, cycle, islice, product
from pathlib import Path

import httpx2
import serving
import torch

import recurra
from recurra import explain, export, tasks
from recurra.kernels.cpu import jit
from recurra.tasks.slots import data as slot_data

ROOT = Path(__file__).parents[1]
sys.path.append(str(ROOT / "tests"))
from support import ocr_data, speech_data  # noqa: E402

Timer = Callable[[], float]
"""Does a job once, and gives its seconds."""

PRODUCTS = re.compile(r"aten::(b?mm|addmm_?|baddbmm|convolution|convolution_backward)")
WORDS = ["".join(each) for each in product("bdgklmnprst", "aeiou", "bdgklmnprst", "aeiou")]
ZIPF = list(accumulate(1 / rank for rank in range(1, len(WORDS) + 1)))
FORMATS = {"jsonl": "jsonl", "rasa": "yml", "conll": "conll", "csv": "csv"}


# Data. Each function writes `count` examples, and gives their file and an input for each.


def sentences(count):
    draw = random.Random(0)
    return [draw.choices(WORDS, cum_weights=ZIPF, k=draw.randint(6, 20)) for _ in range(count)]


def written(path, lines):
    path.write_text("".join(f"{line}\n" for line in lines), "utf-8")
    return path


def slots(folder, count):
    """The booking examples, made distinct by two more words."""
    known = slot_data.convert(slot_data.read(ROOT / "examples/booking/en.yml")).content
    records = [json.loads(line) for line in islice(cycle(known.splitlines()), count)]
    for record, words in zip(records, sentences(count), strict=True):
        record["text"] += f" {words[0]} {words[1]}"
    return written(folder / "data.jsonl", map(json.dumps, records)), [r["text"] for r in records]


def lm(folder, count):
    lines = [" ".join(words) for words in sentences(count)]
    return written(folder / "data.txt", lines), lines


def translate(folder, count):
    pairs = [(" ".join(words), " ".join(w[::-1] for w in words)) for words in sentences(count)]
    return written(folder / "data.tsv", map("\t".join, pairs)), [source for source, _ in pairs]


def tree(folder, count):
    def bracketed(words):
        cut = WORDS.index(words[0]) % max(len(words) - 1, 1) + 1
        below = f"{bracketed(words[:cut])} {bracketed(words[cut:])}" if words[1:] else words[0]
        return f"({cut % 5} {below})"

    trees = [bracketed(words) for words in sentences(count)]
    return written(folder / "data.txt", trees), trees


def ocr(folder, count):
    for number, words in enumerate(sentences(count)):
        ocr_data.render(" ".join(words[:6])).save(folder / f"{number}.png")
    rows = (f"{n}.png\t{' '.join(words[:6])}" for n, words in enumerate(sentences(count)))
    return written(folder / "data.tsv", rows), [f"{folder}/{n}.png" for n in range(count)]


def speech(folder, count):
    (path,) = speech_data.write_data(folder, count, rate=16_000)
    return path, [f"{folder}/{n}.wav" for n in range(count)]


# The writer, the examples of a small and a large input, and what predicting has to import.
TASKS = {
    "slots": (slots, 300, 5_000, "numpy, llvmlite.binding"),
    "lm": (lm, 100, 1_000, "numpy, llvmlite.binding"),
    "ocr": (ocr, 20, 100, "torch, llvmlite.binding, PIL.Image"),
    "speech": (speech, 20, 300, "torch, llvmlite.binding, soundfile"),
    "translate": (translate, 20, 200, "torch, llvmlite.binding"),
    "tree": (tree, 50, 1_000, "torch, llvmlite.binding"),
}
# Whether a model learns from the large input, to know enough words, and for how many epochs.
LESSONS = {"lm": (True, 1), "translate": (True, 1), "speech": (False, 40)}


@dataclass(frozen=True)
class Case:
    """A task at one size. What a row needs is made when it is first asked for."""

    task: str
    large: bool
    root: Path

    @cached_property
    def folder(self):
        folder = self.root / f"{self.task}-{'large' if self.large else 'small'}"
        folder.mkdir(parents=True, exist_ok=True)
        return folder

    @cached_property
    def made(self):
        return TASKS[self.task][0](self.folder, TASKS[self.task][1 + self.large])

    data = property(lambda self: self.made[0])
    inputs = property(lambda self: self.made[1] if self.large else self.made[1][:1])
    imports = property(lambda self: TASKS[self.task][3])

    @cached_property
    def path(self):
        """The task's one model, of the default size and briefly trained."""
        path = self.root / f"{self.task}.recurra"
        if not path.exists():
            large, epochs = LESSONS.get(self.task, (False, 3))
            recurra.train(self.task, case(self.task, large, self.root).data, path, epochs=epochs)
        return path

    @cached_property
    def model(self):
        return recurra.load(self.path)


case = cache(Case)


# Timers


def python(function, *arguments, **options) -> Timer:
    def run():
        started, calls = time.process_time(), 0
        while (spent := time.process_time() - started) < 0.05 or not calls:
            function(*arguments, **options)
            calls += 1
        return spent / calls

    return run


def child(*arguments, given="") -> Timer:
    def run():
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        line = [sys.executable, *map(str, arguments)]
        subprocess.run(line, input=given.encode(), capture_output=True, check=True)
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - sum(before[:2])

    return run


def command(arguments, imports, ours: Timer, given="") -> tuple[Timer, Timer, str]:
    """A cold command can be no faster than its libraries' import, and its job in warm Python."""
    start = child("-c", f"import typer, {imports}")
    timer = child("-m", "recurra", *arguments, given=given)
    return timer, lambda: start() + ours(), "imports + Python"


native = {"on": False, "seconds": 0.0}


def _timed_function(library, name, find=jit.Library.function):
    function = find(library, name)

    def call(*arguments):
        started = native["on"] and time.process_time()
        function(*arguments)
        if started:
            native["seconds"] += time.process_time() - started

    vars(call).update(vars(function))
    return call


def arithmetic(job) -> Timer:
    """The job's time in generated code, and in PyTorch's products and convolutions."""

    def run():
        native.update(on=True, seconds=0.0)
        with torch.profiler.profile() as profile:
            started = time.perf_counter(), time.process_time()
            job()
            share = (time.process_time() - started[1]) / (time.perf_counter() - started[0])
        native["on"] = False
        events = profile.profiler.kineto_results.events()  # `key_averages` would take minutes.
        products = sum(each.duration_ns() for each in events if PRODUCTS.fullmatch(each.name()))
        return native["seconds"] + share * 1e-9 * products

    return run


# Features. Each gives Python's timer, its limit and the limit's name, and then the same for the
# command.


def train(c, stack):
    job = partial(recurra.train, c.task, c.data, c.folder / "new.recurra", epochs=1)
    line = ["train", c.task, c.data, "-o", c.folder / "new.recurra", "--epochs", 1]
    ours = python(job)
    return (ours, arithmetic(job), "arithmetic"), command(line, f"torch, {c.imports}", ours)


def predict(c, stack):
    job = partial(c.model.predict, c.inputs)
    ours, line = python(job), ["predict", c.path, "--json"]
    return (ours, arithmetic(job), "arithmetic"), command(
        line, c.imports, ours, "\n".join(c.inputs)
    )


def evaluate(c, stack):
    ours, limit = python(recurra.evaluate, c.model, c.data), python(c.model.predict, c.made[1])
    return (ours, limit, "predict"), command(["eval", c.path, c.data], c.imports, ours)


def parsing(c) -> Timer:
    return python(lambda: list(map(json.loads, c.data.read_bytes().splitlines())))


def check(to, c, stack):
    path = c.folder / f"converted.{FORMATS[to]}"
    path.write_bytes(slot_data.convert(slot_data.read(c.data), to).content)
    ours = python(slot_data.check, path)
    return (ours, parsing(c), "json.loads"), command(["check", path], "json", ours)


def convert(to, c, stack):
    ours = python(lambda: slot_data.convert(slot_data.read(c.data), to))
    return (ours, parsing(c), "json.loads"), command(["convert", c.data, "--to", to], "json", ours)


def serve(c, stack):
    """The server's own time for a request of one text, or of 100."""
    server = stack.enter_context(serving.started(c.path, "recurra", "serve", str(c.path)))
    client = stack.enter_context(httpx2.Client(base_url=server.url, trust_env=False))
    texts, requests = c.inputs[:100], 10 if c.large else 200

    def clock():
        threads = Path(f"/proc/{server.pid}/task").glob("*/schedstat")
        return 1e-9 * sum(int(each.read_text().split()[0]) for each in threads)

    def ours():
        started = clock()
        for _ in range(requests):
            body = {"texts": texts} if c.large else {"text": texts[0]}
            client.post("/predict", json=body).raise_for_status()
        return (clock() - started) / requests

    return None, (ours, python(c.model.predict, texts), "predict")


def explaining(c, stack):
    text = max(c.inputs, key=len)
    if c.large and c.task != "tree":
        text = " ".join(" ".join(c.inputs).split()[:50])
    ours, line = python(explain.page, c.model, text), ["explain", c.path, text, "-o"]
    limit = python(c.model.predict, text)
    return (ours, limit, "predict"), command([*line, c.folder / "page.html"], c.imports, ours)


def to_onnx(c, stack):
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    onnxruntime.set_default_logger_severity(3)
    path = c.folder / "model.onnx"
    ours, limit = python(export.to_onnx, c.model, path), python(onnxruntime.InferenceSession, path)
    line, imports = ["export", c.path, "-o", path], f"onnx, onnxruntime, {c.imports}"
    return (ours, limit, "ONNX Runtime's load"), command(line, imports, ours)


def to_int8(c, stack):
    path = c.folder / "small.recurra"
    ours, limit = python(export.to_int8, c.model, path), python(c.model.save, c.folder / "copy")
    return (ours, limit, "save"), command(["export", c.path, "--int8", "-o", path], c.imports, ours)


# Each with what a task must be able to do, if not all can.
FEATURES = {
    "train": (train, None),
    "predict": (predict, None),
    "eval": (evaluate, None),
    **{f"check {to}": (partial(check, to), "can_convert") for to in FORMATS},
    **{f"convert {to}": (partial(convert, to), "can_convert") for to in FORMATS},
    "serve": (serve, "can_serve"),
    "explain": (explaining, "can_explain"),
    "export onnx": (to_onnx, "can_export"),
    "export int8": (to_int8, None),
}


def rows(only, rounds, root):
    for feature, task, size in product(FEATURES, TASKS, ("small", "large")):
        timers, ability = FEATURES[feature]
        names = [(feature, interface, task, size) for interface in ("python", "command")]
        wanted = [re.search(only, " ".join(name)) for name in names]
        if not any(wanted) or (ability and not getattr(tasks.find(task), ability)):
            continue
        with ExitStack() as stack:
            contests = timers(case(task, size == "large", root), stack)
            (contests[0] or contests[1])[0]()  # Imports and compiles.
            gc.collect()
            gc.freeze()  # Or a job would pay for walking all the others' objects.
            for name, is_wanted, contest in zip(names, wanted, contests, strict=True):
                if is_wanted and contest:
                    times = [(contest[0](), contest[1]()) for _ in range(rounds)]
                    ours, limit = (1e3 * statistics.median(t) for t in zip(*times, strict=True))
                    yield *name, f"{ours:,.2f}", f"{limit:,.2f}", contest[2], f"{ours / limit:.1f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", default="", metavar="REGEX")
    parser.add_argument(
        "--rounds", type=int, default=3, help="in which a job and its limit alternate"
    )
    parser.add_argument("--folder", type=Path, help="keeps the data and models for the next run")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")  # Made-up data earns many notices.
    compileall.compile_dir(recurra.__path__[0], quiet=1)  # as installing does
    jit.Library.function = _timed_function
    print("| Feature | Through | Task | Input | ms | Limit, ms | Limit | Ratio |")
    print("|---|---|---|---|--:|--:|---|--:|")
    with tempfile.TemporaryDirectory() as folder:
        for row in rows(arguments.only, arguments.rounds, arguments.folder or Path(folder)):
            print("|", " | ".join(row), "|", flush=True)
    gc.unfreeze()  # Or libraries built with nanobind report leaks at exit.


if __name__ == "__main__":
    main()
