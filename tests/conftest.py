import importlib
import os
import platform

import hypothesis
import pytest
from support import HAS_PYTORCH, ON_TRITON, sized, thorough

import foothill
from foothill.backends.cpu import settings

# That cache's key lacks a custom operator's backward, so it would hide an edit to one.
os.environ["TORCHINDUCTOR_AUTOGRAD_CACHE"] = "0"

# On Intel's processors, PyTorch's first exp can lose half its digits if it runs on two threads.
if HAS_PYTORCH:
    importlib.import_module("torch").ones(8).exp()

# They need an environment of their own, which `make test-callers` makes.
collect_ignore = ["callers"]

ON_ARM = platform.machine() == "aarch64"

hypothesis.settings.register_profile(
    "seeded",
    max_examples=sized(thorough(3000, 150), 10),
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(hypothesis.HealthCheck),
)
hypothesis.settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--replay", help="a command that must repeat each kernel's bytes; see arm/")


@pytest.fixture(autouse=True, scope="session")
def replay_each_kernel(request):
    if not (command := request.config.getoption("--replay")):
        yield
        return
    with importlib.import_module("arm.recorder").replaying_on(command):
        yield


@pytest.fixture(autouse=True)
def default_settings(monkeypatch):
    monkeypatch.delenv("FOOTHILL_PRODUCT", raising=False)
    isa, threads = settings.get_isa(), foothill.get_num_threads()
    yield
    settings.set_isa(isa)
    foothill.set_num_threads(threads)


@pytest.fixture(params=["baseline", *(["neon"] if ON_ARM else ["avx2", "avx512"])])
def isa(request):
    if request.param not in settings.supported_isas():
        pytest.skip(f"this processor lacks {request.param}")
    settings.set_isa(request.param)


def pytest_collection_modifyitems(items):
    items[:] = [item for item in items if thorough(True, not item.get_closest_marker("slow"))]
    # The Triton back end takes the tests marked `contract`, less their variants for the CPU.
    if ON_TRITON:
        items[:] = [
            item
            for item in items
            if item.get_closest_marker("contract")
            and not item.get_closest_marker("cpu_only")
            and not any(word in item.name for word in ("avx", "foothill.reference"))
        ]


@pytest.fixture(autouse=True, scope="session")
def prepare_triton():
    """With no interpreter, the contract tests' CPU arrays take a trip to the device."""
    with pytest.MonkeyPatch.context() as patch:
        if ON_TRITON and os.environ.get("TRITON_INTERPRET") == "1":
            importlib.import_module("interpreter").patch_the_language_once(patch)
        elif ON_TRITON:
            importlib.import_module("mirror").install(patch, "cuda:0")
        yield
