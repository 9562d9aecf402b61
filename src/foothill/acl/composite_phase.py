"""Makes a composite into an aclnn operator, in three steps.

`_plan` reads only shapes, types and options, and its answer is kept for calls that come again.
`_bind` also reads addresses, to refuse overlaps. The second phase reads the elements, with one of
foothill's kernels if the declaration has one that serves, and otherwise with the formula.
"""

import contextlib
import functools
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from foothill.acl import declaration, pytorch_loading, torch_views
from foothill.acl.arguments import ATTRIBUTE_READERS, DataType, Operand, tensor_list
from foothill.acl.declaration import DECLARED, INPUT, OUTPUT, TENSOR_LIST, Declaration
from foothill.acl.executors import CheckedCall, Executor
from foothill.acl.outputs import Aliases, SharedOutputs, check_output, refuse_overlaps
from foothill.acl.runtime import system
from foothill.acl.runtime.tasks import BoundKernel, Task
from foothill.composite import rules
from foothill.composite.by_name import ByName
from foothill.composite.declaration import Composite, violations
from foothill.composite.limits import ArgumentLimit
from foothill.core import checks, limits, tensor
from foothill.core.errors import AclError
from foothill.core.float_mode import standard_floats
from foothill.core.operator import Launch
from foothill.core.products import Product
from foothill.core.tensor import Spec, View
from foothill.core.tensor.pytorch import STORAGE

# The arguments that are read, by the composite's names. A tensor stands there as an `OperandName`.
Template = tuple[tuple[str, Any], ...]


class OperandName(str):
    """The C name of a tensor, such as "x" or "tensors[1]"."""


class CompositePlan(NamedTuple):
    expected: Any  # what the rule gave
    violations: list[tuple[ArgumentLimit, str]]


class CompositeOperator(Declaration):
    def __init__(
        self,
        signature: str,
        composite: Composite,
        header: str | None,
        renames: Mapping[str, str],
        no_effect: Sequence[str],
        kernel: Callable[..., Launch | None] | None,
        *,
        summary: str | None,
        constants: Mapping[str, Any],
        codes: Mapping[str, Sequence[Any]],
        shared_outputs: SharedOutputs | None,
        int4: Sequence[str],
    ) -> None:
        super().__init__(signature, header)
        self.composite, self.no_effect, self._int4 = composite, no_effect, int4
        self._constants, self._codes, self.shared_outputs = constants, codes, shared_outputs
        self._kernel = kernel if isinstance(kernel, ByName | None) else ByName(kernel)
        self._outputs = [name for c_type, name in self.parameters if c_type == OUTPUT]
        self._names = {
            name: renames.get(name) or declaration.snake_case(re.sub("(Optional|Ref)$", "", name))
            for name in (parameter.name for parameter in self.parameters if parameter.is_read)
        }
        required = [name for name in self._outputs if not name.endswith("Optional")]
        if not required:
            raise TypeError(f"{self.name} needs an output: an aclTensor* with no const or Optional")
        self._main_output = required[0]
        if unknown := {*renames, *no_effect, *codes} - self._names.keys():
            raise TypeError(f"{self.name} reads no parameter called {sorted(unknown)}")
        passed = {self._names[name] for name in self._names if name not in no_effect}
        passed |= constants.keys()
        if unused := passed - composite.names:
            raise TypeError(
                f"{self.name}'s composite does not take {sorted(unused)}; see renames and no_effect"
            )
        if missing := composite.names - passed - {"out_dtype", "out_size"}:
            raise TypeError(f"{self.name} has no parameter for its composite's {sorted(missing)}")
        self.summary = summary or self.in_c_names(composite.doc.partition("\n\n")[0])
        if len(self._outputs) == 1:
            self.summary = re.sub(r"^\w+(?= = )", self._main_output, self.summary)

    def in_c_names(self, text: str) -> str:
        """A composite's message or docstring, with each argument under its C name."""
        c_names = {name: c_name for c_name, name in self._names.items()}
        c_names["out_dtype"] = self._main_output
        return re.sub(r"\w+", lambda word: c_names.get(word[0], word[0]), text)

    @contextlib.contextmanager
    def _explaining_failures(self) -> Iterator[None]:
        try:
            yield
        except AclError as refusal:
            raise AclError(self.in_c_names(str(refusal)), refusal.code) from None
        except RuntimeError as failure:
            if "DefaultCPUAllocator" in str(failure):  # PyTorch has no class for this
                raise MemoryError("out of memory for the intermediate results") from None
            raise

    def prepare(self, arguments: Mapping[str, Any]) -> Executor:
        operands: dict[str, Operand] = {}
        values: dict[str, Any] = {}
        for c_type, name in self.parameters:
            if (argument := arguments[name]) is None:
                values[name] = None
            elif c_type == TENSOR_LIST:
                members = tensor_list(name, argument)
                operands |= members
                values[name] = tuple(map(OperandName, members))
            elif c_type in (INPUT, OUTPUT):
                operands[name] = Operand(name, argument, is_output=c_type == OUTPUT)
                values[name] = OperandName(name)
            else:
                values[name] = ATTRIBUTE_READERS[c_type](name, argument)
        template = tuple((name, values[c_name]) for c_name, name in self._names.items())
        return Executor(self.name, operands, functools.partial(self._bind, template), 0)

    def _arguments(
        self, template: Template, specs: Mapping[str, Spec], tensor_for: Callable[[str], Any]
    ) -> dict[str, Any]:
        """The composite's arguments, with the type and size of the first required output."""

        def fill(value: Any) -> Any:
            if isinstance(value, OperandName):
                return tensor_for(value)
            if isinstance(value, DataType):
                return STORAGE[value]
            return list(map(fill, value)) if isinstance(value, tuple) else value

        filled = {name: fill(value) for name, value in template}
        for c_name, meanings in self._codes.items():
            name = self._names[c_name]
            rules.choice(c_name, filled[name], range(len(meanings)))
            filled[name] = meanings[filled[name]]
        out = specs[self._main_output]
        return {**filled, **self._constants, "out_dtype": STORAGE[out.dtype], "out_size": out.size}

    def _plan(
        self, template: Template, specs: Mapping[str, Spec], product: Product
    ) -> CompositePlan:
        for spec in specs.values():
            torch_views.check_readable(spec, spec.name in self._int4)
        checks.same_device(list(specs.values()))
        arguments = self._arguments(template, specs, lambda name: torch_views.on_meta(specs[name]))
        with self._explaining_failures():
            expected = self.composite.check(arguments)
        for name, meta in zip(self._outputs, _as_tuple(expected), strict=True):
            if name in specs:
                check_output(specs[name], meta)
        by_shape = [limit for limit in self.composite.limits if not limit.reads_values]
        return CompositePlan(expected, list(violations(by_shape, arguments, product)))

    def _bind(self, template: Template, product: Product, views: Mapping[str, View]) -> CheckedCall:
        specs = {name: view.spec for name, view in views.items()}
        key = _Key(self, template, repr(template), tuple(specs.items()), product)
        plan = _kept_plan(key)
        self._report(plan.violations, product)
        outputs = {name: views[name] for name in self._outputs if name in views}
        inputs = {name: view for name, view in views.items() if name not in outputs}
        aliases = refuse_overlaps(
            list(inputs.values()), list(outputs.values()), self.shared_outputs
        )
        run = functools.partial(self._run, template, plan, product, views)
        kernel = None
        if launch := _kept_launch(key, aliases):
            kernel = BoundKernel.of(launch, [spec and views[spec.name] for spec in launch.operands])
        if kernel:
            run = functools.partial(_run_kernel, kernel, outputs, run)
        task = Task(self.name, run, [*inputs.values()], [*outputs.values()], kernel)
        return CheckedCall(task, bool(plan.violations))

    def _launch(
        self, template: Template, specs: Mapping[str, Spec], product: Product, aliases: Aliases
    ) -> Launch | None:
        """The kernel that serves this call, if one does."""
        limited = [limit for limit in self.composite.limits if product.name in limit.products]
        absent = [name for name, value in template if value is None]
        if (
            not self._kernel
            or (aliases and "aliases" not in self._kernel.names)
            or any(limit.reads_values and limit.only_with not in absent for limit in limited)
            or any(spec.size == 0 for spec in specs.values())
        ):
            return None

        def fill(value: Any) -> Any:
            if isinstance(value, OperandName):
                return specs[value]
            return tuple(map(fill, value)) if isinstance(value, tuple) else value

        values = dict(template)
        read = {c_name: fill(values[name]) for c_name, name in self._names.items()}
        written = {name: specs.get(name) for name in self._outputs}
        return self._kernel({**read, **written, "aliases": aliases})

    @standard_floats
    def _run(
        self, template: Template, plan: CompositePlan, product: Product, views: Mapping[str, View]
    ) -> None:
        pytorch_loading.require_alive()
        specs = {name: view.spec for name, view in views.items()}
        # PyTorch may start threads, which must not take the program's signals.
        with system.signals_blocked():
            arguments = self._arguments(template, specs, lambda name: torch_views.read(views[name]))
            by_value = [limit for limit in self.composite.limits if limit.reads_values]
            self._report(list(violations(by_value, arguments, product)), product)
            with self._explaining_failures():
                results = _as_tuple(self.composite.compute(arguments, plan.expected))
            named = list(zip(self._outputs, results, strict=True))
            if shared := self.shared_outputs:
                named.sort(key=lambda pair: pair[0] == shared.last)
            torch_views.write([(views[name], result) for name, result in named if name in views])

    def _report(self, found: list[tuple[ArgumentLimit, str]], product: Product) -> None:
        for limit, detail in found:
            renamed = limits.Limit(self.in_c_names(limit.text), limit.source, limit.products)
            limits.report_violation(self.name, renamed, self.in_c_names(detail), product)


class _Key(NamedTuple):
    operator: CompositeOperator
    template: Template
    spelling: str  # tells 1 from 1.0, and 0.0 from -0.0, which are equal in a template
    specs: tuple[tuple[str, Spec], ...]
    product: Product


@functools.lru_cache(maxsize=1024)
def _kept_plan(key: _Key) -> CompositePlan:
    return key.operator._plan(key.template, dict(key.specs), key.product)


@functools.lru_cache(maxsize=1024)
def _kept_launch(key: _Key, aliases: Aliases) -> Launch | None:
    return key.operator._launch(key.template, dict(key.specs), key.product, aliases)


def _run_kernel(
    kernel: BoundKernel, outputs: Mapping[str, View], run_formula: Callable[[], None]
) -> None:
    try:
        kernel.launch(*kernel.addresses)
    except AclError:
        run_formula()  # the kernel has refused a value and written nothing; the formula says why
    for view in outputs.values():
        tensor.mark_written(view)


def _as_tuple(results: Any) -> tuple[Any, ...]:
    """A TensorMeta is a tuple too, but stands for one result."""
    return results if type(results) is tuple else (results,)


def aclnn(
    signature: str,
    *,
    header: str | None = None,
    renames: Mapping[str, str] = {},
    no_effect: Sequence[str] = (),
    constants: Mapping[str, Any] = {},
    codes: Mapping[str, Sequence[Any]] = {},
    summary: str | None = None,
    shared_outputs: SharedOutputs | None = None,
    kernel: Callable[..., Launch | None] | None = None,
    int4: Sequence[str] = (),
) -> Callable[[Composite], Composite]:
    """Declares a composite as an aclnn operator. `Declaration` describes the first two arguments.

    Each result goes to the next `aclTensor*`. The composite gets the other parameters under their
    names in snake case, without Optional or Ref, unless `renames` gives another. It must use all
    that are not in `no_effect`. Several of these decorators may share one composite.

    `constants` gives the composite's arguments that the operator has no parameter for. `codes`
    gives what 0, 1 and so on stand for in an integer parameter. `summary` replaces the docstring's.

    `kernel` describes the call to one of foothill's kernels, which C can repeat without Python, or
    returns None to leave it to the formula. It takes checked parameters by their C names, outputs
    too, with a `Spec` for each tensor, none of which is empty. It is not asked about a call whose
    output is also an input, unless it takes `aliases`.

    `int4` names the tensors that may be ACL_INT4. They arrive as pairs: see half_bytes.py.
    """

    def declare(composite: Composite) -> Composite:
        operator = CompositeOperator(
            signature,
            composite,
            header,
            renames,
            no_effect,
            kernel,
            summary=summary,
            constants=constants,
            codes=codes,
            shared_outputs=shared_outputs,
            int4=int4,
        )
        DECLARED[operator.name] = operator
        return composite

    return declare
