import os

import pytest

import foothill
from foothill.backends.cpu import settings

# That cache's key lacks a custom operator's backward, so it would hide an edit to one.
os.environ["TORCHINDUCTOR_AUTOGRAD_CACHE"] = "0"


@pytest.fixture(autouse=True)
def default_settings(monkeypatch):
    monkeypatch.delenv("FOOTHILL_PRODUCT", raising=False)
    isa, threads = settings.get_isa(), foothill.get_num_threads()
    yield
    settings.set_isa(isa)
    foothill.set_num_threads(threads)


@pytest.fixture(params=["baseline", "avx2", "avx512"])
def isa(request):
    if request.param not in settings.supported_isas():
        pytest.skip(f"this processor lacks {request.param}")
    settings.set_isa(request.param)
