import pytest

from recurra.kernels.cpu.target import host


@pytest.fixture(params=[4, 8, 16], ids="{} lanes".format)
def target(request):
    return host().with_lanes(request.param)
