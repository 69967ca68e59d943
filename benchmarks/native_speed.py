"""The booking models as WebAssembly beside ONNX Runtime Web, and as C beside the predictor.

    npm install --prefix FOLDER onnxruntime-web
    python benchmarks/native_speed.py FOLDER [--only export|start|web|c]

Models and exports are kept in FOLDER, and made only if they are missing. An export goes from a text
to its whole answer. ONNX Runtime Web starts from tensors of features that were made beforehand.
Each has one thread and one sentence a call. Rounds are interleaved, and the median counts.
"""

import argparse
import gzip
import json
import shutil
import sys
import time
from ctypes import CDLL, create_string_buffer
from functools import partial
from pathlib import Path
from statistics import mean, median

from playwright.sync_api import sync_playwright

import recurra
from recurra.export import to_native, to_onnx
from recurra.export.native.model import entry_points
from recurra.tasks.slots.data import read

HERE = Path(__file__).parent
sys.path.append(str(HERE.parent / "tests"))
from support.browser import QUIET  # noqa: E402
from support.programs import onnx_inputs  # noqa: E402
from support.runtimes import node, served  # noqa: E402

LANGUAGES = "en", "zh"
ROUNDS = 9
SENTENCES = 200
JOINED = 5
LIBRARIES = {
    "default": (None, False),
    "default-int8": (None, True),
    "native": ("native", False),
    "native-int8": ("native", True),
}
ORT = "./node_modules/onnxruntime-web/dist/ort.wasm.min.mjs"


def sentences(language):
    """Short ones as they are, and long ones that each join five."""
    examples = read(HERE.parent / f"examples/booking/{language}.yml").examples
    short = [example.text for example in examples[:: len(examples) // SENTENCES]][:SENTENCES]
    long = [" ".join(short[first : first + JOINED]) for first in range(0, SENTENCES, JOINED)]
    return {"short": short, "long": long}


def export(folder, language):
    if not (path := folder / f"{language}.recurra").exists():
        recurra.train("slots", HERE.parent / f"examples/booking/{language}.yml", path)
    model = recurra.load(path)
    writers = {
        f"{language}.onnx": to_onnx,
        f"{language}-float32.wasm": to_native,
        f"{language}-int8.wasm": partial(to_native, int8=True),
    }
    for name, (target, int8) in LIBRARIES.items():
        writers[f"{language}-{name}.so"] = partial(to_native, target=target, int8=int8)
    for name, write in writers.items():
        if not (folder / name).exists():
            write(model, folder / name)

    def inputs(text):
        arrays = onnx_inputs(model, [text]).items()
        return {name: {"values": own.ravel().tolist(), "shape": own.shape} for name, own in arrays}

    if not (path := folder / f"{language}.json").exists():
        groups = {
            length: {"texts": texts, "inputs": list(map(inputs, texts))}
            for length, texts in sentences(language).items()
        }
        path.write_text(json.dumps(groups))


def in_node(folder, expression):
    script = f"""
        const benchmark = await import("./native_speed.mjs");
        const ort = () => import("onnxruntime-web"), read = (name) => fs.readFileSync(name);
        await {expression}
    """
    return node(folder, script, loader=None)


def in_chromium(folder, expression):
    """In a browser that has just started, and so has compiled nothing."""
    script = f"""async () => {{
        const benchmark = await import("./native_speed.mjs"), ort = () => import("{ORT}");
        const read = async (name) => new Uint8Array(await (await fetch(name)).arrayBuffer());
        return {expression};
    }}"""
    with served(folder) as address, sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)
        page = browser.new_page()
        page.goto(address)
        page.wait_for_timeout(500)  # Its own start takes both cores.
        return page.evaluate(script)


ENGINES = {"Node": in_node, "Chromium": in_chromium}


def start(folder):
    for name in (f"{language}-{kind}" for language in LANGUAGES for kind in ("float32", "int8")):
        files = [(folder / f"{name}{suffix}").read_bytes() for suffix in (".wasm", ".mjs")]
        size, zipped = (sum(len(way(own)) for own in files) for way in (bytes, gzip.compress))
        print(f"{name} with its loader: {size / 1000:,.0f} kB, {zipped / 1000:,.0f} kB with gzip")
    for engine, run in ENGINES.items():
        times = [run(folder, 'benchmark.start("./en-int8.mjs")') for _ in range(ROUNDS)]
        ready, answered = map(median, zip(*times, strict=True))
        print(f"en-int8 in {engine}: ready after {ready:.1f} ms, first answer after {answered:.1f}")


def web(folder):
    for engine, run in ENGINES.items():
        for language in LANGUAGES:
            found = run(folder, f'benchmark.race("{language}", await ort(), read, {ROUNDS})')
            for length, rounds in found.items():
                report(f"{engine}, {language}, {length}", rounds)


def library_function(path):
    """From UTF-8 to JSON. The cost of a call through ctypes counts against the library."""
    workspace_size, predict = entry_points(CDLL(path), path.stem.replace("-", "_"))
    workspace, output = create_string_buffer(workspace_size(2000)), create_string_buffer(2**16)
    buffers = workspace, len(workspace), output, len(output), None

    def answer(text):
        encoded = text.encode()
        assert predict(encoded, len(encoded), None, 0, *buffers) == 0

    return answer


def c(folder):
    for language in LANGUAGES:
        model = recurra.load(folder / f"{language}.recurra")
        contestants = {"Python": model.predict}
        contestants |= {n: library_function(folder / f"{language}-{n}.so") for n in LIBRARIES}
        for length, texts in sentences(language).items():
            rounds = {name: [] for name in contestants}
            for _ in range(3 * ROUNDS):
                for name, answer in contestants.items():
                    began = time.perf_counter()
                    for text in texts:
                        answer(text)
                    rounds[name].append(1e6 * (time.perf_counter() - began) / len(texts))
            tokens = mean(len(model.read(text).tokens.words) for text in texts)
            report(f"C, {language}, {length}, {tokens:.0f} tokens", rounds)


def report(title, rounds):
    """The first contestant is the peer."""
    (peer, theirs), *ours = ((name, median(own)) for name, own in rounds.items())
    parts = (f"{name} {own:.0f} µs ({theirs / own:.1f}×)" for name, own in ours)
    print(f"{title}: {peer} {theirs:.0f} µs, {', '.join(parts)}", flush=True)


def main():
    parts = {"start": start, "web": web, "c": c}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="where onnxruntime-web is installed")
    parser.add_argument("--only", choices=["export", *parts])
    options = parser.parse_args()
    folder = options.folder.resolve()
    for language in LANGUAGES:
        export(folder, language)
    shutil.copy(HERE / "native_speed.mjs", folder)
    for name, part in parts.items():
        if options.only in (None, name):
            part(folder)


if __name__ == "__main__":
    main()
