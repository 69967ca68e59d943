"""Whether a slot model's exports answer as its predictor does, wherever they run.

    python benchmarks/native_agreement.py MODEL DATA [--int8]

The texts are those of DATA and some awkward ones. Each is also read as the answer to a question
about one slot. It needs node, chromium and qemu-aarch64, and a model with no kinds or closed lists.
"""

import argparse
import shutil
import sys
import tempfile
from functools import partial
from itertools import cycle
from pathlib import Path

from playwright.sync_api import sync_playwright

import recurra
from recurra.export import to_native
from recurra.export.int8 import rounded
from recurra.export.native.model import differences
from recurra.tasks.slots.data import read

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support import runtimes
from support.browser import QUIET


def decisions(answer):
    slots = [{**slot, "confidence": None} for slot in answer["slots"]]
    return answer["intent"], answer["in_scope"], slots


def confidences(answer):
    return [each["confidence"] for each in answer["slots"] + answer["ranking"]]


def report(name, expected, found):
    pairs = list(zip(expected, found, strict=True))
    alike = [(own, other) for own, other in pairs if decisions(own) == decisions(other)]
    gaps = (abs(a - b) for pair in alike for a, b in zip(*map(confidences, pair), strict=True))
    wrong = [(own["text"], each) for own, other in pairs for each in differences(own, other)]
    print(f"{name:<22}{len(pairs):>9,}{len(pairs) - len(alike):>18}{max(gaps):>16.1e}")
    for text, difference in wrong[:5]:
        print(f"  {text[:80]!r}: {difference[:300]}")
    return not wrong and len(alike) == len(pairs)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model", help="a slot model")
    parser.add_argument("data", help="labelled examples, of which only the texts are used")
    parser.add_argument("--int8", action="store_true")
    options = parser.parse_args()
    model = recurra.load(options.model)
    model = rounded(model) if options.int8 else model
    texts = [example.text for example in read(options.data).examples] + runtimes.AWKWARD
    requests = [(text, []) for text in texts]
    requests += [(text, [slot]) for text, slot in zip(texts, cycle(model.slots))]
    expected = [model.predict(text, asked=asked).to_json() for text, asked in requests]

    print(f"{'':<22}{'Answers':>9}{'Other decisions':>18}{'Confidences by':>16}")
    with tempfile.TemporaryDirectory() as name, sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)
        chromium = partial(runtimes.in_browser, browser.new_page())
        exports = [
            ("bot.wasm", None, {"Node": runtimes.in_node, "Chromium": chromium}),
            ("libbot.so", None, {"C": runtimes.in_library}),
            ("libbot.so", "native", {"C, native": runtimes.in_library}),
            ("libbot.a", "aarch64-linux-gnu", {"C, aarch64": runtimes.under_qemu}),
        ]
        agreed = []
        for file, target, places in exports:
            folder = Path(tempfile.mkdtemp(dir=name))
            to_native(model, folder / file, target=target)
            agreed += [
                report(place, expected, run(folder, requests)) for place, run in places.items()
            ]
    sys.exit(not all(agreed))


if __name__ == "__main__":
    main()
