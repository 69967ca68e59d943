import signal

import pytest
import torch

from recurra.nn.backends import cpu
from recurra.training import Options, Run, TrainingError, resolve_device, train
from support.toy_objective import ToyObjective

OPTIONS = Options(epochs=15, learning_rate=0.03, average=0.1)
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


def pretend(monkeypatch, *, built, gpus):
    monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: built)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: gpus > 0)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: gpus)


@pytest.mark.parametrize("name", ["gpu", "", "cuda:", "cuda:-1", "meta", "cpu:1"])
def test_an_unknown_device_is_refused(name):
    with pytest.raises(TrainingError, match=r"Unknown device .*: expected cpu, cuda or cuda:N"):
        train(ToyObjective(), OPTIONS, Run(device=name))


@pytest.mark.parametrize(
    ("built", "gpus", "message"),
    [
        (False, 0, "was built without it"),
        (True, 0, "PyTorch finds none"),
        (True, 2, "needs cuda:2, but the last GPU here is cuda:1"),
    ],
)
def test_an_absent_gpu_is_explained(built, gpus, message, monkeypatch):
    pretend(monkeypatch, built=built, gpus=gpus)
    with pytest.raises(TrainingError, match=message):
        resolve_device("cuda:2")


def test_under_torchrun_each_process_takes_its_own_gpu(monkeypatch):
    pretend(monkeypatch, built=True, gpus=2)
    monkeypatch.setenv("LOCAL_RANK", "1")
    assert resolve_device("CUDA") == torch.device("cuda", 1)
    assert resolve_device("cuda:0") == torch.device("cuda", 0)


@pytest.mark.parametrize("precision", ["auto", "float32"])
@pytest.mark.parametrize(("large", "able"), [(True, True), (True, False), (False, True)])
def test_a_cpu_takes_bfloat16_only_if_all_agree(precision, large, able, monkeypatch):
    monkeypatch.setattr(cpu, "HAS_BFLOAT16", able)
    objective, seen = ToyObjective(), set()
    loss = objective.loss
    objective.loss = lambda *given: seen.add(torch.is_autocast_enabled("cpu")) or loss(*given)
    train(objective, Options(epochs=1, large_products=large), Run(precision=precision))
    assert seen == {large and able and precision == "auto"}


def test_an_unknown_precision_is_refused():
    with pytest.raises(TrainingError, match="precision must be 'auto' or 'float32', but is 'half'"):
        Run(precision="half")


def test_running_out_of_memory_is_explained():
    def allocate(step):
        raise torch.OutOfMemoryError("Tried to allocate 2 TiB")

    with pytest.raises(TrainingError, match=r"out of memory on cpu\. Use a smaller .* 2 TiB"):
        train(ToyObjective(before_step=allocate), OPTIONS)


@pytest.mark.gpu
@needs_gpu
def test_a_gpu_trains_in_mixed_precision_and_hands_back_float32_on_the_cpu():
    objective, seen = ToyObjective(), set()
    objective.network.out.register_forward_hook(
        lambda module, _, scores: seen.add((module.training, scores.device.type, scores.dtype))
    )
    generator = torch.cuda.get_rng_state()
    result = train(objective, OPTIONS, Run(device="cuda"))
    native = torch.cuda.is_bf16_supported(including_emulation=False)
    precision = torch.bfloat16 if native else torch.float32
    assert seen == {(True, "cuda", precision), (False, "cuda", torch.float32)}
    assert torch.equal(torch.cuda.get_rng_state(), generator)
    tensors = objective.network.state_dict().values()
    assert {(t.device.type, t.dtype) for t in tensors} == {("cpu", torch.float32)}
    assert objective.validate().quality == pytest.approx(result.validation.quality, abs=1e-4)
    assert result.validation.quality > -0.1


@pytest.mark.gpu
@needs_gpu
@pytest.mark.parametrize("device", ["cuda", "cpu"])
def test_a_gpu_run_resumes_on_either_device(device, tmp_path):
    output, steps = tmp_path / "model", []
    objective = ToyObjective(
        before_step=lambda s: s.number == 50 and signal.raise_signal(signal.SIGINT)
    )
    with pytest.raises(KeyboardInterrupt):
        train(objective, OPTIONS, Run(device="cuda", output=output))
    objective = ToyObjective(before_step=steps.append)
    result = train(objective, OPTIONS, Run(device=device, output=output, resume=True))
    assert steps[0].number == 51
    assert result.validation.quality > -0.1


def test_training_keeps_within_a_cpu_quota(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr("recurra.kernels.cpu.threads.quota", lambda: 1)
    seen, before = set(), torch.get_num_threads()
    torch.set_num_threads(3)
    try:
        objective = ToyObjective(before_step=lambda _: seen.add(torch.get_num_threads()))
        train(objective, Options(epochs=1, learning_rate=0.01))
        assert (seen, torch.get_num_threads()) == ({1}, 3)
    finally:
        torch.set_num_threads(before)
