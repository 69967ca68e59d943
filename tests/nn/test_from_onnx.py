"""ONNX's recurrent nodes as layers, against ONNX Runtime on random weights."""

import numpy as np
import onnx
import pytest
import torch
from onnx import TensorProto, helper, numpy_helper

from recurra import RecurraError
from recurra.cells.onnx import ACTIVATIONS
from recurra.export import to_onnx
from recurra.modelfile import ModelFileError
from recurra.nn import Recurrent, from_onnx
from support.comparison import assert_close
from support.exports import checked_session

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
ROLES = ["X", "W", "R", "B", "sequence_lens", "initial_h", "initial_c", "P"]
X = np.random.default_rng(0).normal(size=(6, 3, 5)).astype(np.float32)
LENGTHS = np.array([6, 1, 4], np.int32)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.onnx"


def write(path, op, optional="B", given=(), **attributes):
    """A file of one node with these `optional` inputs. Gives the inputs, of which it stores all
    but X and those that are `given`."""
    rng, rows = np.random.default_rng(1), 4 * GATES[op]
    sides = 2 if attributes.get("direction") == "bidirectional" else 1
    shapes = {"W": [rows, 5], "R": [rows, 4], "B": [2 * rows], "P": [12]}
    shapes |= dict.fromkeys(["initial_h", "initial_c"], (3, 4))
    arrays = {k: rng.uniform(-1, 1, (sides, *s)).astype(np.float32) for k, s in shapes.items()}
    arrays |= {"X": X, "sequence_lens": LENGTHS}
    arrays = {role: arrays[role] for role in ["X", "W", "R", *optional.split()]}
    if attributes.get("layout"):
        turned = arrays.keys() & {"X", "initial_h", "initial_c"}
        arrays |= {role: arrays[role].swapaxes(0, 1) for role in turned}
    inputs = [role * (role in arrays) for role in ROLES[: 8 if op == "LSTM" else 6]]
    outputs = {"Y": 4, "Y_h": 3} | ({"Y_c": 3} if op == "LSTM" else {})
    tensors = [numpy_helper.from_array(array, role) for role, array in arrays.items()]
    fed = [tensor for tensor in tensors if tensor.name in ("X", *given)]
    graph = helper.make_graph(
        [helper.make_node(op, inputs, outputs, "encoder", **{"hidden_size": 4} | attributes)],
        "model",
        [helper.make_tensor_value_info(t.name, t.data_type, t.dims) for t in fed],
        [
            helper.make_tensor_value_info(k, TensorProto.FLOAT, [None] * n)
            for k, n in outputs.items()
        ],
        [tensor for tensor in tensors if tensor not in fed],
    )
    onnx.save(
        helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)]), path
    )
    return arrays


def runtime_results(path, **given):
    """In the shapes of a layer's."""
    y, *finals = checked_session(path).run(None, {"X": X, **given})
    return [y.swapaxes(1, 2).reshape(6, 3, -1), *finals]


def assert_same(results, expected):
    output, state = results
    for pair in zip(
        [output, *(state if isinstance(state, tuple) else [state])], expected, strict=True
    ):
        assert_close(*pair)


ALL = "B sequence_lens initial_h"
ALL_OF_LSTM = f"{ALL} initial_c P"


@pytest.mark.parametrize(
    ("op", "optional", "attributes"),
    [
        ("RNN", "", {}),
        ("RNN", ALL, {"direction": "reverse", "activations": ["Relu"], "clip": 0.8}),
        ("GRU", "B", {"direction": "reverse"}),
        ("GRU", ALL, {"direction": "bidirectional", "linear_before_reset": 1, "clip": 0.7}),
        ("GRU", "", {"linear_before_reset": 1, "activations": ["Softsign", "Softplus"]}),
        ("LSTM", "B", {}),
        ("LSTM", "initial_c", {"input_forget": 1}),
        ("LSTM", ALL_OF_LSTM, {"direction": "bidirectional", "clip": 0.6}),
        ("LSTM", ALL_OF_LSTM, {"direction": "reverse", "input_forget": 1}),
        (
            "LSTM",
            "B",
            {
                "activations": ["HardSigmoid", "tanh", "ScaledTanh"],
                "activation_alpha": [0.3, 1.5],
                "activation_beta": [0.4, 0.6],
            },
        ),
    ],
)
def test_a_node_gives_what_onnx_runtime_does(op, optional, attributes, path):
    write(path, op, optional, **attributes)
    (layer,) = from_onnx(path)
    expected = runtime_results(path)
    assert layer.node_name == "encoder"
    if "clip" in attributes:  # Only these, since each cell takes a while to compile.
        assert_same(layer(torch.tensor(X)), expected)
        assert layer.last_path == "cpu kernels"
    assert_same(layer.double()(torch.tensor(X).double()), expected)

    # ONNX Runtime refuses this layout, which only turns the input and the states.
    write(path, op, optional, **attributes, layout=1)
    (layer,) = from_onnx(path)
    output, state = layer.double()(torch.tensor(X).double().transpose(0, 1))
    assert_same((output.transpose(0, 1), state), expected)


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_each_activation(name, path):
    defaults = ACTIVATIONS[name].defaults
    kinds = ["activation_alpha", "activation_beta"][: len(defaults)]
    chosen = dict(zip(kinds, [[0.7], [0.3]], strict=False))
    # ONNX Runtime's default for ThresholdedRelu is not the standard's.
    for parameters in [chosen] if None in defaults or name == "ThresholdedRelu" else [chosen, {}]:
        write(path, "RNN", activations=[name], **parameters)
        (layer,) = from_onnx(path)
        assert_same(layer.double()(torch.tensor(X).double()), runtime_results(path))


def test_states_and_lengths_that_are_inputs_are_the_callers(path):
    given = ["sequence_lens", "initial_h"]
    arrays = write(path, "GRU", ALL, given, direction="reverse")
    (layer,) = from_onnx(path)
    results = layer(torch.tensor(X), torch.tensor(arrays["initial_h"]), lengths=LENGTHS)
    assert_same(results, runtime_results(path, **{role: arrays[role] for role in given}))
    with pytest.raises(RecurraError, match="lengths must be from 0 to 6"):
        layer(torch.tensor(X), lengths=[9, 1, 1])


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::UserWarning")
@pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning")
@pytest.mark.parametrize("learns_state", [False, True])
def test_pytorchs_export_of_a_deep_layer(learns_state, path):
    class Model(torch.nn.LSTM):
        def forward(self, x):
            state = self.start.expand(-1, x.shape[1], -1)
            return super().forward(x, (state, state) if learns_state else None)[0]

    model, x = Model(5, 4, 2, bidirectional=True), torch.tensor(X)
    model.start = torch.nn.Parameter(torch.randn(4, 1, 4))
    options = {"input_names": ["x"], "dynamic_axes": {"x": [0, 1]}, "do_constant_folding": False}
    torch.onnx.export(model, (x,), path, dynamo=False, **options)
    output = x
    for layer, start in zip(from_onnx(path), model.start.expand(-1, 3, -1).split(2), strict=True):
        if learns_state:
            with pytest.raises(RecurraError, match="the file computes the initial state"):
                layer(output)
        output, _ = layer(output, (start, start) if learns_state else None)
    assert_close(output, model(x))


def test_recurras_own_export_comes_back(path):
    layer, x = Recurrent("gru", 5, 4), torch.tensor(X)
    to_onnx(layer, path)
    (loaded,) = from_onnx(path)
    assert_close(loaded(x)[0], layer(x)[0])
    assert_close(loaded.numpy()(X)[0], layer(x)[0])
    assert loaded.state_dict().keys() == layer.state_dict().keys()


@pytest.mark.parametrize(
    ("optional", "attributes", "message"),
    [("initial_h", {}, "stores its initial_h"), ("", {"direction": "reverse"}, "is reverse")],
)
def test_no_call_passes_over_a_direction_or_a_stored_state(optional, attributes, message, path):
    write(path, "RNN", optional, **attributes)
    (layer,) = from_onnx(path)
    packed = torch.nn.utils.rnn.pack_sequence([torch.zeros(2, 5)])
    for call in (layer.numpy, lambda: layer.ragged(packed.data), lambda: layer(packed)):
        with pytest.raises(RecurraError, match=message):
            call()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"activations": ["Gelu"]}, "its activation 'Gelu' is not one of ONNX's"),
        ({"activations": ["Affine"]}, "Affine needs an alpha and a beta"),
        ({"activations": ["Tanh"] * 3}, "expected 1 activations, got 3"),
        ({"activations": ["Tanh", "Relu"], "direction": "bidirectional"}, "different activations"),
        ({"direction": "sideways"}, "its direction is"),
        ({"input_forget": 1}, "its attribute input_forget is unknown"),
        ({"hidden_size": 3}, r"expected W of shape \[1, 3, 5\], got \[1, 4, 5\]"),
        ({"clip": "high"}, "its attribute clip is not of type FLOAT"),
        ({"clip": -1.0}, "a clip above 0"),
        ({"given": ["R"]}, "its R is not stored in the file"),
        ({"domain": "com.microsoft"}, "com.microsoft's RNN"),
    ],
)
def test_what_is_not_supported_is_refused_by_name(options, message, path):
    write(path, "RNN", **options)
    with pytest.raises(ModelFileError, match=f"encoder cannot be loaded: .*{message}"):
        from_onnx(path)


def test_files_that_hold_no_layer(path):
    with pytest.raises(ModelFileError, match="cannot be read: No such file"):
        from_onnx(path)
    write(path, "RNN")
    for content in (b"", b"some text", path.read_bytes()[:100]):
        path.write_bytes(content)
        with pytest.raises(ModelFileError, match="is not an ONNX model"):
            from_onnx(path)
    path.unlink()
    to_onnx(Recurrent("jordan", 2, 2), path)
    with pytest.raises(ModelFileError, match="has no RNN, LSTM or GRU node"):
        from_onnx(path)


def test_a_weight_that_is_computed_from_itself(path):
    write(path, "RNN")
    model = onnx.load(path)
    model.graph.node.append(helper.make_node("Identity", ["W"], ["W"]))
    onnx.save(model, path)
    with pytest.raises(ModelFileError, match="computed from themselves"):
        from_onnx(path)


def test_nodes_within_branches_are_found(path):
    write(path, "GRU")
    expected, model = runtime_results(path), onnx.load(path)
    branch = helper.make_graph(model.graph.node, "branch", [], model.graph.output)
    choice = helper.make_node("If", ["flag"], ["a", "b"], then_branch=branch, else_branch=branch)
    model.graph.node[0].CopyFrom(choice)
    onnx.save(model, path)
    first, second = from_onnx(path)
    assert_same(first(torch.tensor(X)), expected)
    assert_same(second(torch.tensor(X)), expected)


def test_external_data_is_read_only_from_the_models_folder(tmp_path):
    path = tmp_path / "folder" / "model.onnx"
    path.parent.mkdir()
    write(path, "GRU")
    expected = runtime_results(path)
    onnx.save(onnx.load(path), path, save_as_external_data=True, location="data", size_threshold=0)
    assert_same(from_onnx(path)[0](torch.tensor(X)), expected)

    outside = (path.parent / "data").rename(tmp_path / "data")
    with pytest.raises(ModelFileError, match="the external data of W cannot be read"):
        from_onnx(path)
    (path.parent / "link").symlink_to(outside)
    model = onnx.load(path, load_external_data=False)
    for location in ("../data", str(outside), "link"):
        model.graph.initializer[0].external_data[0].value = location
        path.write_bytes(model.SerializeToString())
        with pytest.raises(ModelFileError, match="is outside the model's folder"):
            from_onnx(path)
