"""The first phase of a reference page's operator, which is a kernel operator."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

from foothill.acl.arguments import Operand
from foothill.acl.declaration import DECLARED, Declaration
from foothill.acl.executors import CheckedCall, Executor
from foothill.acl.runtime.tasks import BoundKernel, Task
from foothill.core import checks
from foothill.core.dtypes import UINT8
from foothill.core.errors import AclError
from foothill.core.operator import Operator
from foothill.core.plans import Call
from foothill.core.products import Product
from foothill.core.tensor import View

# No kernel needs a workspace. Asking for one exercises the caller's code that provides it.
_WORKSPACE_BYTES = 256


class PageOperator(Declaration):
    """Decorates a function that takes the C arguments by name and returns `executor_for(...)`."""

    def __call__(self, function: Callable[..., Executor]) -> "PageOperator":
        self._function, self.summary = function, inspect.getdoc(function) or ""
        DECLARED[self.name] = self
        return self

    def prepare(self, arguments: Mapping[str, Any]) -> Executor:
        return self._function(**arguments)


def _refuse_bare_codes(operator: type[Operator], given: Mapping[str, View]) -> None:
    for name, view in given.items():
        if operator.outputs[name].holds_codes and view.spec.dtype == UINT8:
            raise AclError(
                f"{view.spec.name} is uint8, which is not an output type; for HiFloat8 codes, "
                "give the tensor the type ACL_HIFLOAT8"
            )


def executor_for(
    operator: type[Operator],
    arguments: Mapping[str, Any],
    translate: Callable[[Mapping[str, View]], Mapping[str, Any]] = lambda _: {},
) -> Executor:
    """`arguments` go by the page's names. `translate` gives those that the page lacks."""
    assert operator.page
    function, operands, attributes = f"aclnn{operator.page.title}", {}, {}
    for name, page_name in operator.page_names.items():
        if (value := arguments.get(page_name)) is None:
            continue
        if name in operator.inputs or name in operator.outputs:
            operands[name] = Operand(page_name, value, is_output=name in operator.outputs)
        else:
            attributes[name] = operator.arguments[name].read(page_name, value)

    def bind(product: Product, views: Mapping[str, View]) -> CheckedCall:
        given = {name: view for name, view in views.items() if name in operator.outputs}
        inputs = {name: view for name, view in views.items() if name not in given}
        _refuse_bare_codes(operator, given)
        values = {**inputs, **attributes, **translate(views)}
        call = Call(operator, values, given, product, uses_page_names=True)
        # The pages require every output, even one that is not written.
        for name in given.keys() - call.given.keys():
            checks.fits(given[name].spec, *call.plan.call.rule()[name])
        # The launch is made now, so that the first phase reports a back end's refusal.
        launched = [views[name] if name else None for name in call.plan.operands]
        kernel = BoundKernel.of(call.plan.launch, launched)
        task = Task(function, call.run, [*call.inputs.values()], [*call.given.values()], kernel)
        return CheckedCall(task, bool(call.plan.objection))

    return Executor(function, operands, bind, _WORKSPACE_BYTES)
