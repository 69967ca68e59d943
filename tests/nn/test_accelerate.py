"""The same code on a stock model and on an accelerated one."""

import copy
import io
import subprocess
import sys

import pytest
import torch
from torch import nn
from torch._dynamo.testing import CompileCounter
from torch.nn.utils import parametrizations, parametrize, prune
from torch.nn.utils.rnn import pack_padded_sequence

import recurra.nn
from recurra.nn import accelerate, restore
from support.comparison import assert_close
from support.gpus import ON_GPU

# PyTorch has deprecated TorchScript, its quantisation and its first weight norm.
pytestmark = [
    pytest.mark.filterwarnings("ignore::DeprecationWarning"),
    pytest.mark.filterwarnings("ignore::FutureWarning"),
    pytest.mark.filterwarnings("ignore:.*deprecated:UserWarning"),
]

KERNELS = "cpu kernels"
X = torch.randn(2, 5, 3, generator=torch.Generator().manual_seed(0))


class Tagger(nn.Module):
    def __init__(self, kind=nn.LSTM):
        super().__init__()
        self.rnn = kind(3, 4, batch_first=True)
        self.head = nn.Linear(4, 2)

    def forward(self, x):
        return self.head(self.rnn(x)[0])


def twins(kind=nn.LSTM, change=lambda layer: None):
    """An accelerated model and a stock one, whose layers were changed first."""
    models = []
    for _ in range(2):
        torch.manual_seed(0)
        models.append(Tagger(kind))
        change(models[-1].rnn)
    assert accelerate(models[0]).swapped == ("rnn",)
    return models


def assert_alike(function, ours, stock):
    """`function` gives a tensor or a list of them."""
    results = []
    for model in (ours, stock):
        torch.manual_seed(1)
        results.append(function(model))
    for actual, expected in zip(*results, strict=True):
        assert_close(actual, expected)


def step(model, x=X):
    output = model(x)
    return [output, *torch.autograd.grad(output.sin().sum(), list(model.parameters()))]


def runs_on_kernels(model):
    model.rnn.last_path = None
    model(X)
    return model.rnn.last_path == KERNELS


each_kind = pytest.mark.parametrize("kind", [nn.RNN, nn.GRU, nn.LSTM])


@each_kind
def test_an_optimiser_and_an_initialiser_still_find_the_layer(kind):
    def initialise(module):
        if isinstance(module, kind) and type(module) is kind:
            nn.init.orthogonal_(module.weight_hh_l0)

    def train(model):
        model.apply(initialise)
        model(X).sum().backward()
        optimisers[model].step()
        return step(model)

    ours, stock = Tagger(kind), Tagger(kind)
    ours.load_state_dict(stock.state_dict())
    optimisers = {model: torch.optim.SGD(model.parameters(), lr=0.1) for model in (ours, stock)}
    accelerate(ours)
    assert_alike(train, ours, stock)
    assert (repr(ours), ours.rnn.last_path) == (repr(stock), KERNELS)


@pytest.mark.parametrize("learning", [False, True])
@pytest.mark.parametrize("shape", [(2, 5, 3), (1, 5, 3), (2, 1, 3), (5, 3), (70, 60, 3)], ids=str)
@each_kind
def test_results_have_the_stock_strides(kind, shape, learning):
    x = torch.randn(shape)
    with torch.set_grad_enabled(learning):
        (ours, _), (stock, _) = (model.rnn(x) for model in twins(kind))
    assert ours.stride() == stock.stride()
    assert_close(ours.transpose(0, -2).view(-1, 4), stock.transpose(0, -2).view(-1, 4))


def test_resets_reach_the_kernels():
    def run(layer):
        return torch.cat([layer(X[:, :2])[0], layer(X[:, 2:])[0]], 1)

    ours, stock = twins(nn.GRU)
    output, _ = ours.rnn(X, resets=(torch.arange(5) == 2).expand(2, 5))
    assert_close(output, run(stock.rnn))
    assert (output.stride(), ours.rnn.last_path) == (stock.rnn(X)[0].stride(), KERNELS)


def test_packed_batches_states_and_keywords():
    packed = pack_padded_sequence(X, [2, 5], batch_first=True, enforce_sorted=False)
    state = [torch.randn(1, 2, 4), torch.randn(1, 2, 4)]

    def run(model):
        output, last = model.rnn.forward(input=packed, hx=state)
        return [output.data, *last]

    ours, stock = twins()
    assert_alike(run, ours, stock)
    assert ours.rnn.last_path == KERNELS


@pytest.mark.parametrize("inplace", [False, True])
@pytest.mark.parametrize("kind", [nn.GRU, nn.LSTM])
def test_dynamic_quantisation(kind, inplace):
    ours, stock = (
        torch.ao.quantization.quantize_dynamic(model, {kind}, inplace=inplace)
        for model in twins(kind)
    )
    assert type(ours.rnn) is type(stock.rnn) is not kind
    assert torch.equal(ours(X), stock(X))
    assert accelerate(ours).left == {"rnn": "it is quantised; accelerate the float model instead"}


@pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning")
@pytest.mark.parametrize("record", [torch.jit.script, lambda model: torch.jit.trace(model, X)])
@each_kind
def test_torchscript_gives_stock_layers_and_leaves_the_model_accelerated(kind, record):
    ours, stock = twins(kind)
    layer, file = ours.rnn, io.BytesIO()
    torch.jit.save(record(ours), file)
    file.seek(0)
    loaded, longer = torch.jit.load(file), torch.randn(3, 7, 3)
    assert torch.equal(loaded(longer), record(stock)(longer))
    assert ours.rnn is layer
    assert runs_on_kernels(ours)
    assert "TorchScript" in accelerate(loaded).left["rnn"]
    assert "TorchScript" in accelerate(torch.jit.freeze(loaded.eval())).left[""]


def test_a_saved_model_is_the_stock_one(tmp_path):
    ours, stock = twins()
    ours(X)
    files = io.BytesIO(), io.BytesIO()
    torch.save(ours, files[0])
    torch.save(stock, files[1])
    assert b"recurra" not in files[0].getvalue()
    for file in files:
        file.seek(0)
        with torch.serialization.safe_globals([Tagger, nn.LSTM, nn.Linear]):
            loaded = torch.load(file, weights_only=True)
        assert vars(loaded.rnn).keys() == vars(stock.rnn).keys()
        assert torch.equal(loaded(X), stock(X))
    assert runs_on_kernels(ours)

    torch.save(ours.rnn, tmp_path / "layer.pt")
    program = (
        "import sys, torch; sys.modules['recurra'] = None\n"
        "print(*torch.load('layer.pt', weights_only=False)(torch.ones(2, 5, 3))[0].shape)"
    )
    printed = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True)
    assert printed.split() == ["2", "5", "4"]


def weight_norm(layer):
    parametrizations.weight_norm(layer, "weight_hh_l0")


@pytest.mark.parametrize("change", [lambda layer: None, weight_norm])
def test_a_deep_copy_is_accelerated_and_has_its_own_weights(change):
    def copy_and_change(model):
        model.rnn.parent = [model]  # a cycle, as hooks make
        twin = copy.deepcopy(model)
        assert twin.rnn.parent[0] is twin
        twin.rnn.weight_ih_l0.data.mul_(2)
        return step(twin) + step(model)

    ours, stock = twins(change=change)
    assert runs_on_kernels(copy.deepcopy(ours))
    assert_alike(copy_and_change, ours, stock)


def clone_by(copier):
    def clone(layer):
        twin = type(layer).__new__(type(layer))
        twin.__dict__ = copier(vars(layer))
        return twin

    return clone


@pytest.mark.parametrize(
    "clone",
    [
        lambda layer: layer._replicate_for_data_parallel(),
        copy.copy,
        clone_by(lambda attributes: attributes.copy()),
        clone_by(dict),
        clone_by(lambda attributes: dict(attributes.items())),
    ],
)
def test_a_replica_computes_with_the_weights_that_it_is_given(clone):
    def run(model):
        replica = clone(model.rnn)
        replica._parameters, replica._flat_weights = {}, list(replica._flat_weights)
        for name, weight in model.rnn.named_parameters():
            setattr(replica, name, 2 * weight)
        output = replica(X)[0]
        return [output, *torch.autograd.grad(output.sum(), list(model.rnn.parameters()))]

    assert_alike(run, *twins())


def test_torch_compile_breaks_its_graph_as_at_a_stock_layer():
    ours, stock = twins(nn.GRU)
    counts = []

    def run(model):
        torch.compiler.reset()
        counter = CompileCounter()
        output = torch.compile(model, backend=counter)(X)
        counts.append((counter.frame_count, counter.op_count))
        return output

    assert_alike(run, ours, stock)
    assert counts[0] == counts[1]
    assert ours.rnn.last_path == KERNELS


def test_torch_compile_takes_one_graph_where_it_does_of_a_stock_layer():
    def run(model):
        torch.compiler.reset()
        with pytest.raises(torch._dynamo.exc.Unsupported, match="RNN"):
            torch.compile(model, backend="eager", fullgraph=True)(X)
        with torch._dynamo.config.patch(allow_rnn=True):
            return torch.compile(model, backend="eager", fullgraph=True)(X)

    assert_alike(run, *twins(nn.GRU))


@pytest.mark.filterwarnings("ignore:The tensor attributes .* were assigned during export")
@pytest.mark.parametrize("strict", [False, True])
def test_torch_export_and_fx_record_the_stock_graph(strict):
    ours, stock = twins(nn.GRU)
    programs = [torch.export.export(model, (X,), strict=strict) for model in (ours, stock)]
    assert programs[0].graph_module.code == programs[1].graph_module.code
    assert torch.equal(programs[0].module()(X), stock(X))
    assert "exported" in accelerate(programs[0].module()).left[""]
    assert torch.fx.symbolic_trace(ours).code == torch.fx.symbolic_trace(stock).code
    assert runs_on_kernels(ours)


def hooks(layer):
    layer.register_forward_pre_hook(lambda _, arguments: (2 * arguments[0],))
    layer.register_forward_hook(lambda _, arguments, results: (results[0] + 1, results[1]))


def shrink(layer):
    """What structured pruning does, here to the input."""
    layer.weight_ih_l0, layer.input_size = nn.Parameter(layer.weight_ih_l0[:, :2].clone()), 2
    layer.register_forward_pre_hook(lambda _, arguments: (arguments[0][..., :2],))


def flat_weights(layer):
    """How meta-learning code passes its adapted weights."""

    def replace(layer, _):
        layer._flat_weights = [2 * weight for weight in layer.parameters()]

    layer.register_forward_pre_hook(replace)


def pruned_for_good(layer):
    prune.remove(prune.l1_unstructured(layer, "weight_ih_l0", 0.5), "weight_ih_l0")


@pytest.mark.parametrize("is_before", [False, True], ids=["after", "before"])
@pytest.mark.parametrize(
    "change",
    [
        hooks,
        shrink,
        flat_weights,
        weight_norm,
        pruned_for_good,
        lambda layer: prune.l1_unstructured(layer, "weight_hh_l0", 0.5),
        lambda layer: nn.utils.weight_norm(layer, "weight_hh_l0"),
        lambda layer: parametrizations.spectral_norm(layer, "weight_hh_l0"),
        lambda layer: parametrize.register_parametrization(layer, "weight_hh_l0", nn.Dropout()),
        lambda layer: setattr(layer, "batch_first", False),
    ],
)
def test_a_layer_changed_before_or_after(change, is_before):
    def run(model):
        if not is_before:
            change(model.rnn)
        return step(model) + step(model)

    ours, stock = twins(change=change) if is_before else twins()
    assert_alike(run, ours, stock)
    assert ours.rnn.last_path == KERNELS


def test_functional_calls_and_other_dtypes():
    def run(model):
        doubled = {name: 2 * weight for name, weight in model.named_parameters()}
        results = [torch.func.functional_call(model, doubled, X), model(X)]
        slopes = torch.func.grad(lambda p: torch.func.functional_call(model, p, X).sum())(doubled)
        return [*results, *slopes.values(), model.double()(X.double())]

    assert_alike(run, *twins(nn.GRU))


def test_weights_that_do_not_fit_raise_what_pytorch_raises():
    errors = []
    for model in twins(nn.GRU):
        model.rnn.weight_hh_l0 = nn.Parameter(torch.zeros(12, 5))
        with pytest.raises(RuntimeError) as caught:
            model(X)
        errors.append(str(caught.value))
    assert errors[0] == errors[1]


class Orthogonal(nn.GRU):
    def reset_parameters(self):
        super().reset_parameters()
        nn.init.orthogonal_(self.weight_hh_l0)

    def inspect(self):
        return "its own"


def test_a_subclass_that_keeps_forward():
    ours, stock = twins(Orthogonal)
    assert_alike(step, ours, stock)
    assert (type(ours.rnn), ours.rnn.last_path) == (Orthogonal, KERNELS)
    assert ours.rnn.inspect() == "its own"


def test_the_report_says_what_was_left_and_why():
    class Residual(nn.GRU):
        def forward(self, x):
            return x + super().forward(x)[0]

    layers = {"plain": nn.GRU(3, 4), "own": Residual(3, 3), "patched": nn.GRU(3, 4)}
    layers |= {"cell": nn.GRUCell(3, 4), "ours": recurra.nn.GRU(3, 4)}
    model = nn.ModuleDict(layers)
    model["patched"].forward = lambda x: x
    assert str(accelerate(model)).splitlines() == [
        "swapped plain",
        "left own: this Residual has its own forward, so it may compute something else",
        "left patched: this GRU has its own forward, so it may compute something else",
        "left cell: GRUCell runs one step a call; "
        "recurra.nn.from_cell makes a layer for the whole loop",
    ]
    assert accelerate(model["plain"]).left == {"": "it is accelerated already"}
    assert str(accelerate(nn.Linear(1, 1))) == "found no recurrent layers to swap"


def test_restore_leaves_nothing_behind_but_what_others_added():
    ours, stock = twins()
    assert_close(ours.rnn.numpy()(X.numpy())[0], stock.rnn(X)[0])
    assert ours.rnn.inspect(X)[0]["f"].shape == (2, 5, 4)
    assert (restore(ours), restore(ours)) == (("rnn",), ())
    assert dir(ours.rnn) == dir(stock.rnn)
    assert torch.equal(ours(X), stock(X))

    accelerate(ours)
    inner = ours.rnn.forward
    ours.rnn.forward = lambda x: inner(2 * x)
    assert runs_on_kernels(ours)
    restore(ours)
    assert torch.equal(ours(X), stock(2 * X))


class TestOnGpu:
    pytestmark = ON_GPU

    @pytest.fixture(autouse=True)
    def _exact_products(self, monkeypatch):
        pytest.importorskip("triton")
        monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)

    @pytest.mark.parametrize(("steps", "path"), [(32, "gpu kernels"), (4, "cudnn")])
    @pytest.mark.parametrize("is_drop_in", [False, True])
    @pytest.mark.parametrize("name", ["GRU", "LSTM"])
    def test_results_gradients_and_strides(self, name, is_drop_in, steps, path):
        ours, stock = (
            getattr(home, name)(16, 256, batch_first=True)
            for home in (recurra.nn if is_drop_in else nn, nn)
        )
        ours.load_state_dict(stock.state_dict())
        accelerate(ours)
        x = torch.randn(3, steps, 16, device="cuda")
        assert ours.cuda()(x)[0].stride() == stock.cuda()(x)[0].stride()
        assert ours.last_path == path

        def run(layer):
            output = layer(x.to(layer.weight_ih_l0.dtype))[0]
            return [output, *torch.autograd.grad(output.square().sum(), list(layer.parameters()))]

        assert_alike(run, ours, stock.double())

    @pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning")
    def test_copies_replicas_and_compilers(self):
        ours, x = nn.GRU(16, 256, device="cuda"), torch.randn(32, 3, 16, device="cuda")
        expected = copy.deepcopy(ours).double()(x.double())[0]
        accelerate(ours)
        (replica,) = nn.parallel.replicate(ours, [0])
        for layer in (copy.deepcopy(ours), replica, torch.compile(ours, backend="aot_eager")):
            assert_close(layer(x)[0], expected)
            assert layer.last_path == "gpu kernels"
        assert_close(torch.jit.trace(ours, x, check_trace=False)(x)[0], expected)
