"""The predictor beside its own export on ONNX Runtime, one sentence at a time on one thread.

    python benchmarks/export_speed.py MODEL DATA

Both sides start from a sentence's features, found beforehand. The predictor is still charged for
looking up the terms and for packing its inputs. Rounds are interleaved, and the median counts.
"""

import argparse
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx.utils import Extractor

import recurra
from recurra.export import to_onnx
from recurra.export.onnx.program import slot_inputs, slot_moves
from recurra.kernels.cpu.crf_decoder import Decoder
from recurra.tasks.slots.data import read
from recurra.tasks.slots.labels import inside_tag, to_runs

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
    decoder = Decoder(*slot_moves(model))
    examples = read(options.data).examples
    texts = [example.text for example in examples[:: len(examples) // SENTENCES or 1]]
    readings = [model.read(text) for text in texts]
    inputs = [slot_inputs(model, [text]) for text in texts]

    def scores(reading):
        return model.scorer([reading.words], reading.rows).tags

    def slots(reading):
        decoding = decoder.decode(scores(reading))
        return [
            (first, stop, label, decoding.span_probability(first, stop, inside_tag(label)))
            for label, first, stop in to_runs(decoding.tags.tolist())
        ]

    same = 0
    for reading, given in zip(readings, inputs, strict=True):
        np.testing.assert_allclose(scoring.run(["scores"], given)[0][0], scores(reading), atol=1e-3)
        theirs = whole.run(["slots"], given)[0][:, 1:].tolist()
        same += theirs == [list(slot[:3]) for slot in slots(reading)]

    jobs = {
        "scores": (scores, lambda given: scoring.run(None, given)),
        "scores, slots and confidences": (slots, lambda given: whole.run(None, given)),
    }
    print(f"{'microseconds a sentence':<32}{'Recurra':>9}{'ONNX Runtime':>14}{'ratio':>7}")
    for name, pair in jobs.items():
        seconds = [], []
        for _ in range(ROUNDS):
            for job, items, own in zip(pair, (readings, inputs), seconds, strict=True):
                started = time.perf_counter()
                for item in items:
                    job(item)
                own.append(time.perf_counter() - started)
        ours, theirs = (1e6 * statistics.median(own) / len(texts) for own in seconds)
        print(f"{name:<32}{ours:9.0f}{theirs:14.0f}{theirs / ours:7.2f}")
    print(f"The slots agree on {same} of {len(texts)} sentences.")


if __name__ == "__main__":
    main()
