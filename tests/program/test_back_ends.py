"""A network in PyTorch, its program's interpreter, the CPU code and ONNX give the same scores."""

import pickle
from dataclasses import replace
from itertools import product
from random import Random

import numpy as np
import pytest
import torch
from onnx import helper

from recurra import graph as g
from recurra.cells import find
from recurra.export import to_onnx
from recurra.export.onnx import IR_VERSION, OPSET
from recurra.export.onnx.check import runner
from recurra.export.onnx.program import program_graph
from recurra.kernels.cpu import jit, memory, threads
from recurra.kernels.cpu.program import CompiledProgram, generate
from recurra.kernels.cpu.target import AVX512, NEON, host
from recurra.modelfile import ModelFileError
from recurra.nn import Recurrent
from recurra.program import Crf, Embed, Input, Pointwise, Program, ProgramBuilder, Slice
from recurra.program.interpreter import interpret, spans_of_rows
from recurra.program.operations import legal_moves
from recurra.program.words import to_tags
from recurra.tasks.lm.model import LanguageModel
from recurra.tasks.lm.network import Network
from recurra.tasks.lm.recipe import fit
from recurra.tasks.lm.settings import Settings as LanguageSettings
from recurra.tasks.networks import emit_recurrent
from recurra.tasks.slots.augmentation import Varied
from recurra.tasks.slots.features import terms
from recurra.tasks.slots.network import Batch
from recurra.tasks.slots.settings import Settings
from recurra.tasks.slots.training import SlotObjective
from support import lm_data
from support.allocation import Fenced
from support.exports import checked_session, rich_data, rich_model, write_vectors
from support.programs import given, onnx_inputs

TEXTS = [
    "Arrive TAIPEI on November 2nd!",
    "fly to New York City at 12:30, or -4",
    "leave rio de janeiro on may 3rd leave new york",
    "订2张从北京到哈尔滨的票",
    "cancel AB-123 ann@example.org 555-0134 22",
    "qzx 7 🎉",
    "oslo",
]


def assert_close(actual, expected):
    expected = np.asarray(expected)
    np.testing.assert_allclose(actual, expected, atol=1e-5 * np.abs(expected).max(initial=1))


def natively(model, texts, names, lanes=None):
    compiled = CompiledProgram(model.program, lanes and host().with_lanes(lanes))
    return compiled.function(model.inputs, names)(*model.arguments(list(map(model.read, texts))))


def by_interpreter(model, texts, names):
    each = [interpret(model.program, given(model, text), names) for text in texts]
    return [np.concatenate([values[name] for values in each]) for name in names]


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"cell": "gru", "layers": 3},
        {"cell": "jordan", "one_way": True},
        {"cell": "none", "layers": 2},
    ],
    ids=str,
)
def test_a_slot_network(settings, tmp_path):
    vectors = write_vectors(tmp_path / "vectors.txt", 8)
    objective = SlotObjective(rich_data(), (), Settings(hidden=9, vectors=vectors, **settings))
    network, rng = objective.network.eval().requires_grad_(False), torch.Generator().manual_seed(0)
    for weight in network.parameters():
        weight.normal_(std=0.3, generator=rng)
    model, corpus = objective.model(), objective.corpus

    readings = list(map(model.read, TEXTS))
    varied = [Varied(r.tokens.words, model._marks(r), [], None) for r in readings]
    batch = Batch.of(varied, corpus.features, objective.vectors)
    scores, intents = network(network.embed(batch), batch)
    margins = objective.linear_parts[0].margins([terms(each.words) for each in varied])
    intents = (intents + margins).softmax(1)
    scores += (intents @ network.intent_tags)[batch.owners]

    names = ["scores", "intents"]
    to_onnx(model, tmp_path / "model.onnx")
    padded, chances = checked_session(tmp_path / "model.onnx").run(names, onnx_inputs(model, TEXTS))
    real = np.arange(padded.shape[1]) < batch.lengths.numpy()[:, None]
    assert not padded[~real].any()
    for found in (
        by_interpreter(model, TEXTS, names),
        natively(model, TEXTS, names),
        (padded[real], chances),
    ):
        assert_close(found[0], scores)
        assert_close(found[1], intents)


@pytest.mark.parametrize(("cell", "embedding", "layers"), [("lstm", 6, 2), ("mlstm", 10, 1)])
def test_a_language_network(cell, embedding, layers, tmp_path):
    vocabulary, rng, b = lm_data.trained(3).vocabulary, np.random.default_rng(0), ProgramBuilder()
    recipe = fit(LanguageSettings(), 1000, len(vocabulary))
    recipe = replace(recipe, embedding=embedding, hidden=10, layers=layers, spread=0.5, scale=1.5)
    network = Network(find(cell), recipe, rng.dirichlet([1] * len(vocabulary)))
    network.eval().requires_grad_(False).emit(b)
    model = LanguageModel(b.file("lm", {"vocabulary": vocabulary.to_json()}))
    ids = rng.integers(len(model.vocabulary), size=(3, 7))
    expected = network(torch.from_numpy(ids.T))[0].log_softmax(2).transpose(0, 1).numpy()

    name = "log_probabilities"
    interpreted = [interpret(model.program, {"ids": own}, [name])[name] for own in ids]
    (native,) = CompiledProgram(model.program).function(["ids"], [name])([7] * 3, ids.ravel())
    to_onnx(model, tmp_path / "model.onnx")
    session = checked_session(tmp_path / "model.onnx")
    first, *finals = session.run(None, {"ids": ids[:, :4]})
    states = {"initial_h": finals[0], "initial_c": finals[1]}
    (rest,) = session.run([name], {"ids": ids[:, 4:], **states})
    for found in (interpreted, native.reshape(3, 7, -1), np.hstack([first, rest])):
        assert_close(found, expected)


def test_layers_whose_outputs_narrow_stay_within_their_memory(monkeypatch):
    @g.cell(output="y")
    def halving(w, x, h):
        return w.y(h, heads=2, size=g.size_of(x) // 2), g.tanh(w.h(x, h))

    torch.manual_seed(0)
    layer, table, b = Recurrent(halving, 256, 6, 4), torch.randn(9, 256), ProgramBuilder()
    x = b(Embed("embedded", b(Input("ids", "id", 9)), b.tensor("table", table.numpy())))
    name, ids, fenced = emit_recurrent(b, x, layer), torch.randint(9, (50,)), Fenced()
    monkeypatch.setattr(memory, "borrow", lambda _, floats: fenced.allocate(floats))
    function = CompiledProgram(Program(b.file("lm", {}))).function(["ids"], [name])
    (found,) = function([30, 20], ids.numpy())
    assert_close(found, layer.double().ragged(table[ids].double(), [30, 20])[0].detach())
    assert fenced.are_intact()


def test_slices_pointwise_operations_and_further_inputs():
    torch.manual_seed(0)
    layer, table, b = Recurrent("cfc", 19, 5, 2), torch.randn(9, 21), ProgramBuilder()
    x = b(Embed("embedded", b(Input("ids", "id", 9)), b.tensor("table", table.numpy())))
    dt = b(Pointwise("dt", "softplus", (b(Slice("first", x, 0, 1)),)))
    gated = b(Pointwise("gated", "mul", (dt, b(Slice("rest", x, 2, 21)))))
    mean = b.tensor("mean", table[0, 2:].numpy())
    centred = b(Pointwise("centred", "sub", (gated, mean), (mean,)))
    exported = layer.numpy()
    name = b.recurrent("y", centred, exported.graphs, exported.export()[1], further=(dt,))
    program, ids = Program(b.file("test", {})), np.array([3, 0, 8, 1])

    elapsed = torch.nn.functional.softplus(table[ids, :1])
    expected = layer.ragged((elapsed * table[ids, 2:] - table[0, 2:], elapsed))[0].detach()
    versions = {"ir_version": IR_VERSION, "opset_imports": [helper.make_opsetid("", OPSET)]}
    model = helper.make_model(program_graph(program, [name], False).graph("test"), **versions)
    assert_close(runner(model.SerializeToString())({"ids": ids[None]})[name][0], expected)
    assert_close(interpret(program, {"ids": ids}, [name])[name], expected)
    assert_close(CompiledProgram(program).function(["ids"], [name])([4], ids)[0], expected)


@pytest.mark.parametrize(
    ("operation", "reason"),
    [
        (Input("y", "floats", 0), "size is out of range"),
        (Slice("y", "x", -1, 2), "columns are out of range"),
        (Slice("y", "x", 2, 4), "columns are out of range"),
        (Pointwise("y", "matmul", ("x",)), "no such function"),
        (Pointwise("y", "add", ("x",)), "no such function"),
        (Pointwise("y", "add", ("x", "two"), ("two",)), "widths .3, 2. differ"),
        (Pointwise("y", "neg", ("two",), ("two",)), "reads no value"),
        (Pointwise("y", "add", ("x", "state")), "floats for each token"),
        (Pointwise("y", "neg", ("x",)), "cannot give"),
    ],
)
def test_operations_that_would_leave_their_rows_are_refused(operation, reason):
    b = ProgramBuilder()
    b.tensor("two", [1, 2])
    for each in (Input("x", "floats", 3), Input("state", "state", 3), operation):
        b(each)
    with pytest.raises(ModelFileError, match=reason):
        CompiledProgram(Program(b.file("test", {}))).function([], ["y"])


def test_a_language_network_in_int8_and_step_by_step(monkeypatch):
    vocabulary, rng, b = lm_data.trained(3).vocabulary, np.random.default_rng(0), ProgramBuilder()
    recipe = replace(fit(LanguageSettings(), 1000, len(vocabulary)), embedding=70, hidden=130)
    Network(find("gru"), recipe, rng.dirichlet([1] * len(vocabulary))).requires_grad_(False).emit(b)
    model = LanguageModel(b.file("lm", {"vocabulary": vocabulary.to_json(), "products": "int8"}))
    ids, scorer, fenced = rng.integers(len(vocabulary), size=7), model.scorer, Fenced()
    monkeypatch.setattr(memory, "borrow", lambda _, floats: fenced.allocate(floats))
    (whole,) = scorer.compiled.function(["ids"], ["log_probabilities"])([8], [0, *ids])
    step = scorer.follow(scorer.start())
    np.testing.assert_array_equal([step(token).copy() for token in ids], whole[1:])
    exact = interpret(model.program, {"ids": np.array([0, *ids])}, ["log_probabilities"])
    assert 1e-4 < np.abs(whole - exact["log_probabilities"]).max() < 0.05
    assert fenced.are_intact()
    with pytest.raises(ValueError, match="expected an id below"):
        step(len(vocabulary))


def any_texts(count):
    draw = Random(0)
    parts = [
        *" ".join(TEXTS).split(),
        "new york",
        "",
        "?",
        "北京",
        "上海",
        "zz yy",
        "to",
        "weather in",
    ]
    return [" ".join(draw.choices(parts, k=draw.randrange(6))) for _ in range(count)]


@pytest.mark.parametrize("lanes", [4, 8, 16])
def test_every_result_is_the_interpreters_and_nothing_else_is_touched(lanes, monkeypatch):
    model, texts, fenced = rich_model(), any_texts(110), Fenced()
    names = ["slots", "marginals", "intents", "familiarity"]
    expected = by_interpreter(model, texts, names)
    assert len({*expected[-1].ravel()}) > 10
    monkeypatch.setattr(memory, "allocate", fenced.allocate)
    monkeypatch.setattr(memory, "borrow", lambda _, floats: fenced.allocate(floats))
    monkeypatch.setattr(threads, "worth_waking", lambda _: 3)
    for found, wanted in zip(natively(model, texts, names, lanes), expected, strict=True):
        np.testing.assert_allclose(found, wanted, atol=2e-5)
    for few in ([], [""], ["", ""], ["oslo"]):
        assert len(natively(model, few, names, lanes)[-1]) == len(few)
    assert fenced.are_intact()


def test_a_sentence_gets_the_same_bits_in_any_batch():
    model, texts = rich_model(), any_texts(150)
    assert model.predict(texts, tokens=True) == [model.predict(t, tokens=True) for t in texts]


@pytest.mark.parametrize("target", [AVX512, NEON])
def test_the_code_compiles_for_other_processors(target):
    assert b"run" in jit.object_code(generate(rich_model().program, target).module)


@pytest.mark.parametrize("scale", [1, 40])
def test_spans_and_their_confidences_against_every_path(scale):
    rng, (moves, start) = np.random.default_rng(scale), legal_moves(2)
    for length in [1, 2, 3, 4, 5] * 3:
        b = ProgramBuilder()
        shapes = {"transitions": (5, 5), "start": 5, "end": 5}
        weights = {name: scale * rng.normal(size=shape) for name, shape in shapes.items()}
        emissions = scale * rng.normal(size=(length, 5))
        scores = b(Embed("scores", b(Input("ids", "id", length)), b.tensor("table", emissions)))
        tensors = [b.tensor(name, weight) for name, weight in weights.items()]
        b(Crf("spans", scores, *tensors, b.tensor("calibration", [1, 0])))
        program, ids = Program(b.file("test", {})), np.arange(length)

        paths = np.array(list(product(range(5), repeat=length)))
        paths = paths[start[paths[:, 0]] & moves[paths[:, :-1], paths[:, 1:]].all(1)]
        logs = emissions[ids, paths].sum(1) + weights["transitions"][
            paths[:, :-1], paths[:, 1:]
        ].sum(1)
        logs += weights["start"][paths[:, 0]] + weights["end"][paths[:, -1]]
        chances = np.exp(logs - np.logaddexp.reduce(logs))
        (native,) = CompiledProgram(program).function(["ids"], ["spans"])([length], ids)
        for found in (native, interpret(program, {"ids": ids}, ["spans"])["spans"]):
            best = to_tags(spans_of_rows(found), length)
            assert best == paths[logs.argmax()].tolist()
            for label, first, stop in spans_of_rows(found):
                same = (paths[:, first:stop] == best[first:stop]).all(1)
                same &= (paths[:, stop : stop + 1] != 2 * label + 2).all(1)
                assert found[first, 2] == pytest.approx(chances[same].sum(), abs=3e-5)


def test_inputs_that_do_not_fit_never_reach_the_code():
    model = rich_model()
    function = model.function(["slots"])
    lengths, words, marks, pieces = model.arguments([model.read("fly to oslo")])
    for wrong in (
        ([4], words, marks, pieces),
        ([4, -1], words, marks, pieces),
        (lengths, words._replace(kinds=[0]), marks, pieces),
        (lengths, words, [(99,), (), ()], pieces),
        (lengths, words, marks, [(-1,), (), ()]),
        (lengths, words, marks, pieces[1:]),
    ):
        with pytest.raises(ValueError, match=r"expected \d rows|negative"):
            function(*wrong)
    with pytest.raises(TypeError, match="pickle its model"):
        pickle.dumps(function)
