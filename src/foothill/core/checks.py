"""The rules that operators share, each with its message."""

from collections.abc import Sequence

from foothill.core.errors import AclError, listing
from foothill.core.tensor import Shape, Spec, overlap


def dtype_in(spec: Spec, accepted: Sequence[str]) -> None:
    if spec.dtype not in accepted:
        raise AclError(f"{spec.name} is {spec.dtype}; it must be {listing(accepted)}")


def rank_in(spec: Spec, lowest: int, highest: int | None = None, who: object = "it") -> None:
    if lowest <= spec.rank <= (spec.rank if highest is None else highest):
        return
    wanted = f"at least {lowest}" if highest is None else f"{lowest} to {highest}"
    raise AclError(
        f"{spec.name} has {spec.rank} dimensions, with shape {spec.shape}; "
        f"{who} needs {lowest if lowest == highest else wanted}"
    )


def axis_last(spec: Spec, axis: int) -> list[int]:
    """The order of the axes with `axis` moved to the end."""
    if not -spec.rank <= axis < spec.rank:
        raise AclError(
            f"axis is {axis}; for shape {spec.shape} it must be {-spec.rank} to {spec.rank - 1}"
        )
    return sorted(range(spec.rank), key=lambda each: each == axis % spec.rank)


def same_dtype(spec: Spec, model: Spec) -> None:
    if spec.dtype != model.dtype:
        raise AclError(f"{spec.name} is {spec.dtype}; it must be {model.dtype}, like {model.name}")


def same_shape(spec: Spec, model: Spec) -> None:
    if spec.shape != model.shape:
        raise AclError(
            f"{spec.name} has shape {spec.shape}; it must be {model.shape}, like {model.name}"
        )


def alike(spec: Spec, model: Spec) -> None:
    same_dtype(spec, model)
    same_shape(spec, model)


def output(
    given: Spec | None, name: str, dtype: str, shape: Shape, order: Sequence[int] = ()
) -> Spec:
    """The caller's output if it fits, or the one to allocate if there is none."""
    if given is None:
        return Spec.dense(name, dtype, shape, order)
    dtype_in(given, [dtype])
    if given.shape != shape:
        raise AclError(f"{given.name} has shape {given.shape}; it must be {shape}")
    overlap.refuse_self_overlap(given)
    return given
