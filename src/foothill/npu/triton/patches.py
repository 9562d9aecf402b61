"""Every change that is made to Triton.

A few last for good, and act only on launches with npu tensors. The language itself is changed only
while such a launch runs. So TRITON_INTERPRET stays as it is, and kernels for a GPU still compile.
"""

import contextlib
import functools
import importlib
import inspect
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from types import ModuleType, SimpleNamespace
from typing import Any

import triton
import triton.language as tl
from triton.runtime import interpreter

from foothill.npu.triton import driver, extension, libdevice, versions

_ABSENT = object()
# Each is an object, an attribute's name, and its value during a launch.
_during_launch: list[tuple[Any, str, Any]] = []
# The language is the whole process's, so kernels run one at a time.
_one_launch = threading.Lock()


def _is_tested() -> bool:
    return versions.is_tested(triton.__version__)


@functools.cache
def apply() -> None:
    """It imports no PyTorch, since a program may import Triton first."""
    _set_driver()
    _add_extensions()
    _divert_launches(triton.JITFunction, "run")
    _skip_tuning(triton.runtime.Autotuner)
    if _is_tested():
        _divert_launches(interpreter.InterpretedFunction, "run")
        _list_language_changes()
    else:  # under TRITON_INTERPRET, every version's launches come here
        _divert_launches(interpreter.GridExecutor, "__call__")


def _set_driver() -> None:
    """Programs see the npu's driver. Triton's own launcher and compiler go on finding a GPU's."""

    class ForGpus(type(triton.runtime.driver)):  # type: ignore[misc]
        @property
        def default(self) -> Any:
            try:
                return super().default
            except RuntimeError as failure:
                raise RuntimeError(
                    "this Triton kernel has no npu tensor among its arguments, and there is no GPU"
                ) from failure

    for_gpus = ForGpus() if _is_tested() else type(triton.runtime.driver)()
    for name in ("triton.runtime.jit", "triton.runtime.autotuner", "triton.compiler.compiler"):
        vars(importlib.import_module(name))["driver"] = for_gpus
    triton.runtime.driver.set_active(driver.Driver())


def _add_extensions() -> None:
    cann = tl.extra.cann = ModuleType("triton.language.extra.cann")
    sys.modules[cann.__name__] = cann
    for name, module in {"extension": extension, "libdevice": libdevice}.items():
        setattr(cann, name, module)
        sys.modules[f"{cann.__name__}.{name}"] = module
    tl.math.tanh = libdevice.tanh
    # Earlier releases of Ascend's Triton had them here.
    for name in ("extract_slice", "insert_slice", "get_element"):
        setattr(tl, name, getattr(extension, name))


def _has_npu_tensor(values: Iterable[Any]) -> bool:
    return any(
        _has_npu_tensor(value)
        if isinstance(value, tuple)
        else getattr(getattr(value, "device", None), "type", None) == "npu"
        for value in values
    )


def _divert_launches(kind: Any, method: str) -> None:
    run_elsewhere = getattr(kind, method)

    @functools.wraps(run_elsewhere)
    def run(kernel: Any, /, *args: Any, **kwargs: Any) -> Any:
        if not _has_npu_tensor([*args, *kwargs.values()]):
            return run_elsewhere(kernel, *args, **kwargs)
        if not _is_tested():
            raise RuntimeError(
                f"cannot launch {kernel.fn.__name__} on npu tensors: foothill corrects Triton's "
                f"interpreter, and has not been tested with Triton {triton.__version__}; install "
                f"triton=={versions.TESTED[-1]}"
            )
        from foothill.npu.triton import launching

        return launching.untraced_launch()(kernel, *args, **kwargs)

    setattr(kind, method, run)


def _skip_tuning(autotuner: Any) -> None:
    """Nothing can be timed. All configurations tie, so the first that survives pruning wins."""
    bench, check_disk_cache = autotuner._bench, getattr(autotuner, "check_disk_cache", None)
    prune_configs = autotuner.prune_configs

    def prune(tuner: Any, kwargs: dict[str, Any]) -> Any:
        tuner._is_on_npu = _has_npu_tensor([*tuner.nargs.values(), *kwargs.values()])
        return prune_configs(tuner, kwargs)

    def time(tuner: Any, /, *args: Any, **kwargs: Any) -> Any:
        is_on_npu = _has_npu_tensor([*args, *kwargs.values()])
        return [0.0] * 3 if is_on_npu else bench(tuner, *args, **kwargs)

    def look_up(tuner: Any, key: Any, configs: Any, tune: Callable[[], None]) -> Any:
        if check_disk_cache and not getattr(tuner, "_is_on_npu", False):
            return check_disk_cache(tuner, key, configs, tune)
        tune()
        return False

    autotuner.prune_configs, autotuner._bench, autotuner.check_disk_cache = prune, time, look_up


def _list_language_changes() -> None:
    from foothill.npu.triton import language

    changes: dict[tuple[Any, str], Any] = {}

    def change(owner: Any, name: str, value: Any) -> None:
        changes[owner, name] = value

    for owner in (tl, tl.core, tl.math, tl.tensor, tl.core.tensor_descriptor_base):
        for name, member in inspect.getmembers(owner):
            # Triton's own interpreter may have left its wrapper in a builtin's place.
            while "member" in (getattr(member, "__kwdefaults__", None) or ()):
                member = member.__kwdefaults__["member"]
            if tl.core.is_builtin(member):
                change(owner, name, language.bound(member))
            elif owner is tl.tensor and isinstance(member, triton.JITFunction):
                change(owner, name, language.as_method(member))
    change(interpreter.InterpretedFunction, "__call__", language.call_helper)
    recorder = SimpleNamespace(set_attr=change)
    interpreter._patch_lang_tensor(tl.tensor, recorder)
    for module in (tl, tl.core):
        interpreter._patch_lang_core(module, recorder)
        change(module, "range", language.loop)
        change(module, "load", language.with_care_padding(changes[module, "load"]))
    for owner in (tl, tl.core, tl.tensor):
        change(owner, "reduce", language.reduce)
        change(owner, "associative_scan", language.associative_scan)
    change(tl.tensor, "__index__", language.as_index)
    # Triton's own code tests a tensor to see if it was given. Kernels use `language.condition`.
    change(tl.tensor, "__bool__", lambda tensor: True)
    change(tl.core, "validate_block_shape", language.count_elements)

    for (owner, name), value in changes.items():
        _during_launch.append((owner, name, value))
        if isinstance(owner, ModuleType):
            language.REPLACEMENTS[id(getattr(owner, name))] = value


@contextlib.contextmanager
def interpreted_language() -> Iterator[None]:
    with _one_launch:
        before = [vars(owner).get(name, _ABSENT) for owner, name, _ in _during_launch]
        try:
            for owner, name, value in _during_launch:
                setattr(owner, name, value)
            yield
        finally:
            for (owner, name, _), value in zip(_during_launch, before, strict=True):
                if value is not _ABSENT:
                    setattr(owner, name, value)
                elif name in vars(owner):
                    delattr(owner, name)
