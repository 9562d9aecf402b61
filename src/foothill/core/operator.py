"""How an operator is declared. docs/internals/adding_a_kernel_operator.md has an example."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, TypeVar, cast

from foothill.core.arguments import Argument, Data, Field, Input
from foothill.core.products import Page, Product
from foothill.core.tensor import Shape, Spec

Value = TypeVar("Value")


class Result(NamedTuple):
    """What a rule says of an output."""

    dtype: str
    shape: Shape


class Launch(NamedTuple):
    """A kernel that is ready to start. `run` takes each operand's address, and 0 for a None."""

    run: Callable[..., None]
    operands: Sequence[Spec | None]


class Output(Field[Spec]):
    """`in_place_of` names inputs that it may overwrite. If it `holds_codes`, uint8 is HiFloat8."""

    only_with: str | None = None

    def __init__(
        self,
        *,
        in_place_of: Sequence[str] = (),
        holds_codes: bool = False,
        has_gradient: bool = True,
    ) -> None:
        self.in_place_of, self.holds_codes = in_place_of, holds_codes
        self.has_gradient = has_gradient and not holds_codes


def only_with(argument: str, output: Output) -> Field[Spec | None]:
    """An output that is None, and is not written, unless that optional argument is given."""
    output.only_with = argument
    return cast(Field[Spec | None], output)


class Operator:
    """A subclass declares an operator, and an instance is one call of it, without the memory.

    The subclass lists its arguments and its outputs as class attributes, in order. On a call, each
    of those is the tensor's `Spec` or the argument's value. The outputs are set after `rule`.
    """

    name: ClassVar[str]
    # The reference page that says which products have it. Without one, all do.
    page: ClassVar[Page | None] = None
    # What the page's function calls each argument and output.
    page_names: ClassVar[Mapping[str, str]] = {}
    # Under torch.autocast, its Data is cast to this type, or else to the widest type among them.
    autocast_to: ClassVar[str | None] = None

    # These are collected from the subclass.
    arguments: ClassVar[dict[str, Argument[Any]]]
    inputs: ClassVar[dict[str, Input]]  # the arguments that are tensors
    data: ClassVar[list[str]]
    outputs: ClassVar[dict[str, Output]]

    uses_page_names = False

    def __init_subclass__(cls) -> None:
        def declared(kind: type[Value]) -> dict[str, Value]:
            members = [item for base in reversed(cls.__mro__) for item in vars(base).items()]
            return {name: member for name, member in members if isinstance(member, kind)}

        cls.arguments, cls.inputs, cls.outputs = (
            declared(Argument),
            declared(Input),
            declared(Output),
        )
        cls.data = list(declared(Data))
        if "name" in vars(cls):
            DECLARED[cls.name] = cls

    def __init__(self, values: Mapping[str, Any]) -> None:
        for name in self.arguments:
            setattr(self, name, values.get(name))

    def rule(self) -> Mapping[str, Result]:
        """Refuses a call that makes no sense, and gives each output's type and shape.

        It reads no stride, address or value, so that it is also PyTorch's fake kernel. There a size
        may be symbolic; compare sizes through `checks`, which then waits for the real call.
        """
        raise NotImplementedError

    def kernel(self) -> Launch:
        raise NotImplementedError

    def limits(self, product: Product) -> None:
        """Refuses what a product that has the operator would refuse."""

    def batch_axes(self) -> Sequence[int]:
        """The axes along which the Data may be cut into parts that are computed separately."""
        return ()

    def output_axis(self, batch_axis: int) -> int:
        """Where a batch axis lies in the outputs."""
        return batch_axis

    def for_any_batch(self) -> Mapping[str, Any]:
        """Arguments to change so that they still hold if batch axes are resized or put in front."""
        return {}

    def memory_order(self) -> Sequence[int]:
        """For new PyTorch outputs, the axes from the outermost in memory. Empty means row-major."""
        return ()

    def called(self, attribute: str) -> str:
        """The caller's word for it, for a message. Each Spec carries its own."""
        return self.page_names.get(attribute, attribute) if self.uses_page_names else attribute

    def writes(self, output: str) -> bool:
        condition = self.outputs[output].only_with
        return condition is None or getattr(self, condition) is not None


DECLARED: dict[str, type[Operator]] = {}
