"""The two phases of every operator: a plan, and a call that joins it to memory."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from foothill.core import checks, limits, products, tensor
from foothill.core.arguments import CodeType
from foothill.core.dtypes import QUANTIZED
from foothill.core.float_mode import standard_floats
from foothill.core.operator import Launch, Operator
from foothill.core.products import Product
from foothill.core.tensor import Array, Spec, View, overlap


def check(call: Operator, given: Mapping[str, Spec], keeps_format: bool) -> None:
    """Makes every check that needs no address and no product, and sets the call's outputs.

    `given` holds the outputs that the caller has provided. The others are to be allocated.
    """
    results = call.rule()
    order = call.memory_order() if keeps_format else ()
    for name, output in call.outputs.items():
        spec = given.get(name)
        if not call.writes(name):
            spec = None
        elif spec is None:
            spec = Spec.dense(name, *results[name], order)
        else:
            if output.holds_codes:
                checks.dtype_in(spec, QUANTIZED)
            checks.fits(spec, *results[name])
            overlap.refuse_self_overlap(spec)
        setattr(call, name, spec)
    operands = [getattr(call, name) for name in (*call.inputs, *call.outputs)]
    checks.same_device([spec for spec in operands if spec])


class Plan:
    """All that follows from shapes, strides, types, attributes and the product."""

    def __init__(self, call: Operator, product: Product | None) -> None:
        """`call` has passed `check`."""
        self.call, self._product = call, product
        self.objection = products.objection(product, call.page, call.limits) if call.page else None
        self.outputs: dict[str, Spec | None] = {name: getattr(call, name) for name in call.outputs}
        specs = {name: getattr(call, name) for name in (*call.inputs, *call.outputs)}
        self._declared = {spec.name: name for name, spec in specs.items() if spec}
        self._launch: Launch | None = None

    def obey_product(self) -> None:
        """Each call does this, since what a violation leads to may change between calls."""
        if self.objection and self.call.page and self._product:
            limit = limits.PageLimit(self.call.page.title)
            limits.report_violation(self.call.name, limit, self.objection, self._product)

    @property
    def launch(self) -> Launch:
        """Made on first use, since a reference needs only the checks."""
        # Not a cached_property: before Python 3.12 that takes a lock, which Ctrl-C can leave held.
        self._launch = self._launch or standard_floats(self.call.kernel)()
        return self._launch

    @property
    def operands(self) -> list[str | None]:
        """The declared name of each of the launch's operands, whose specs may be reshaped."""
        return [self._declared[spec.name] if spec else None for spec in self.launch.operands]


@standard_floats
def _new_plan(
    operator: type[Operator],
    values: tuple[tuple[str, Any], ...],
    given: tuple[tuple[str, Spec], ...],
    product: Product | None,
    keeps_format: bool,
    uses_page_names: bool,
) -> Plan:
    call = operator(with_code_type(operator, dict(values), dict(given)))
    call.uses_page_names = uses_page_names
    check(call, dict(given), keeps_format)
    return Plan(call, product)


_plan: Callable[..., Plan] = functools.lru_cache(maxsize=1024)(_new_plan)


def with_code_type(
    operator: type[Operator], values: Mapping[str, Any], given: Mapping[str, Spec]
) -> dict[str, Any]:
    """Fills in a `CodeType` argument that was left out."""
    completed = dict(values)
    for name, argument in operator.arguments.items():
        if isinstance(argument, CodeType) and values.get(name) is None:
            completed[name] = argument.default(list(given.values()))
    return completed


def refuse_overlaps(
    operator: type[Operator], inputs: Mapping[str, View], outputs: Mapping[str, View]
) -> None:
    names, views = [*inputs, *outputs], [*inputs.values(), *outputs.values()]
    for first, second in overlap.neighbours(views):
        if output := operator.outputs.get(names[second]):
            may_share = names[first] in output.in_place_of
            if not (may_share and overlap.is_same(views[second], views[first])):
                overlap.refuse_overlap(views[second], views[first])


class Call:
    """A plan and its operands, with every check made that needs no values."""

    __slots__ = ("given", "inputs", "like", "plan")

    def __init__(
        self,
        operator: type[Operator],
        values: Mapping[str, Any],
        given: Mapping[str, View],
        product: Product | None,
        uses_page_names: bool = False,
    ) -> None:
        """`values` holds what each argument's kind has read, and `given` the caller's outputs."""
        self.inputs: dict[str, View] = {n: values[n] for n in operator.inputs if values.get(n)}
        self.like = self.inputs[operator.data[0]].owner  # new outputs are of its library
        described = {**values, **{name: view.spec for name, view in self.inputs.items()}}
        self.plan = _plan(
            operator,
            tuple(described.items()),
            tuple([(name, view.spec) for name, view in given.items()]),
            product,
            tensor.is_pytorch(self.like),
            uses_page_names,
        )
        self.plan.obey_product()
        self.given = {name: view for name, view in given.items() if self.plan.outputs[name]}
        if self.given:
            refuse_overlaps(operator, self.inputs, self.given)

    def outputs(self) -> dict[str, View]:
        """The caller's outputs, and new ones for the rest."""
        return {
            name: self.given.get(name) or tensor.allocate(spec, self.like)
            for name, spec in self.plan.outputs.items()
            if spec
        }

    def results(self, outputs: Mapping[str, View]) -> list[Array]:
        """The arrays to return, once `outputs` are written."""
        for view in self.given.values():
            tensor.mark_written(view)
        return [outputs[name].owner if name in outputs else None for name in self.plan.outputs]

    def run(self) -> list[Array]:
        launch, outputs = self.plan.launch, self.outputs()
        views = {**self.inputs, **outputs}
        addresses: Sequence[int] = [views[n].address if n else 0 for n in self.plan.operands]
        launch.run(*addresses)
        return self.results(outputs)
