"""The checks that rules share, each with its message."""

from collections.abc import Sequence

from foothill.core.errors import AclError, listing
from foothill.core.tensor import Shape, Spec


def surely(condition: object) -> bool:
    """False for a condition on symbolic sizes. To ask for its value would tie a compiled graph to
    the present sizes, and the real call makes every check again.
    """
    return condition is True


def differ(one: Shape, other: Shape) -> bool:
    return len(one) != len(other) or any(surely(a != b) for a, b in zip(one, other, strict=True))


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


def other_axes(spec: Spec, axis: int) -> list[int]:
    """All of the axes but `axis`, which must exist."""
    if not -spec.rank <= axis < spec.rank:
        raise AclError(
            f"axis is {axis}; for shape {spec.shape} it must be {-spec.rank} to {spec.rank - 1}"
        )
    return [other for other in range(spec.rank) if other != axis % spec.rank]


def same_dtype(spec: Spec, model: Spec) -> None:
    if spec.dtype != model.dtype:
        raise AclError(f"{spec.name} is {spec.dtype}; it must be {model.dtype}, like {model.name}")


def same_shape(spec: Spec, model: Spec) -> None:
    if differ(spec.shape, model.shape):
        raise AclError(
            f"{spec.name} has shape {spec.shape}; it must be {model.shape}, like {model.name}"
        )


def alike(spec: Spec, model: Spec) -> None:
    same_dtype(spec, model)
    same_shape(spec, model)


def same_device(specs: Sequence[Spec]) -> None:
    """A Python number, and an output that is still to be allocated, have no device."""
    placed = [spec for spec in specs if spec.device]
    for spec in placed[1:]:
        if spec.device != (first := placed[0]).device:
            raise AclError(
                f"{spec.name} is on {spec.device}; it must be on {first.device}, like {first.name}"
            )


def fits(output: Spec, dtype: str, shape: Shape) -> None:
    dtype_in(output, [dtype])
    if differ(output.shape, shape):
        raise AclError(f"{output.name} has shape {output.shape}; it must be {shape}")
