"""The predictor beside its own export on ONNX Runtime, one sentence at a time on one thread.

    python benchmarks/export_speed.py MODEL DATA

The predictor starts from a sentence's words, and ONNX Runtime from features that were looked up
beforehand. Rounds are interleaved, and the median counts.
"""

import argparse
import os
import statistics
import tempfile
import time
from functools import partial
from pathlib import Path

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # or it would report to Microsoft

import numpy as np
import onnx
import onnxruntime
from onnx.utils import Extractor

import recurra
from recurra.export import to_onnx
from recurra.export.onnx.check import padded_inputs
from recurra.export.onnx.program import graph_inputs
from recurra.program.interpreter import interpret, spans_of_rows
from recurra.tasks.slots.data import read

ROUNDS = 9
SENTENCES = 300


def session_of(model: onnx.ModelProto) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(
        model.SerializeToString(), options, ["CPUExecutionProvider"]
    )


def without_crf(model: onnx.ModelProto) -> onnx.ModelProto:
    """ONNX Runtime runs every node, whichever outputs are asked for, so the CRF is cut away."""
    wanted = [out.name for out in model.graph.output if out.name in ("intents", "scores")]
    return Extractor(model).extract_model([given.name for given in model.graph.input], wanted)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model", help="a slot model")
    parser.add_argument("data", help="labelled examples, of which only the texts are used")
    options = parser.parse_args()
    model = recurra.load(options.model)
    with tempfile.TemporaryDirectory() as folder:
        to_onnx(model, Path(folder, "model.onnx"))
        exported = onnx.load(Path(folder, "model.onnx"))
    whole, scoring = session_of(exported), session_of(without_crf(exported))
    examples = read(options.data).examples
    texts = [example.text for example in examples[:: len(examples) // SENTENCES or 1]]
    arguments = [model.arguments([model.read(text)]) for text in texts]
    names, inputs = graph_inputs(model.program, model.exported), []
    for _, *given in arguments:
        values = interpret(model.program, dict(zip(model.inputs, given, strict=True)), names)
        inputs.append(padded_inputs(model.program, names, [values]))
    scores, slots = model.function(["scores"]), model.function(model.exported)

    same = 0
    for own, given in zip(arguments, inputs, strict=True):
        np.testing.assert_allclose(scoring.run(["scores"], given)[0][0], *scores(*own), atol=1e-3)
        theirs = whole.run(["slots"], given)[0][:, [3, 1, 2]].tolist()
        same += theirs == list(map(list, spans_of_rows(slots(*own)[-2])))

    jobs = {
        "scores": (lambda own: scores(*own), lambda given: scoring.run(None, given)),
        "scores, slots and confidences": (lambda own: slots(*own), partial(whole.run, None)),
    }
    print(f"{'microseconds a sentence':<32}{'Recurra':>9}{'ONNX Runtime':>14}{'ratio':>7}")
    for name, pair in jobs.items():
        seconds = [], []
        for _ in range(ROUNDS):
            for job, items, own in zip(pair, (arguments, inputs), seconds, strict=True):
                started = time.perf_counter()
                for item in items:
                    job(item)
                own.append(time.perf_counter() - started)
        ours, theirs = (1e6 * statistics.median(own) / len(texts) for own in seconds)
        print(f"{name:<32}{ours:9.0f}{theirs:14.0f}{theirs / ours:7.2f}")
    print(f"The slots agree on {same} of {len(texts)} sentences.")


if __name__ == "__main__":
    main()
