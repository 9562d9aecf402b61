"""How an aclnn operator is declared: by its C signature, in a module of operators/.

    @aclnn("aclnnMul(const aclTensor* self, const aclTensor* other, aclTensor* out)")
    @composite(rule=stock_rules.broadcast("self", "other"), mixes_types=True)
    def mul(self: Tensor, other: Tensor) -> Tensor:
        ...

`make generate` then writes its header, its exports, its functions in foothill.acl and its row in
the manual. docs/internals/adding_an_aclnn_operator.md has the whole procedure.

Nothing here imports PyTorch, which the pages' operators do not need.
"""

import importlib
import keyword
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from foothill.acl import pytorch_loading
from foothill.acl.arguments import ATTRIBUTE_READERS
from foothill.acl.constants import ACLNN_SUCCESS
from foothill.acl.executors import Executor
from foothill.core.errors import listing, require
from foothill.core.modules import declaring_module

INPUT, OUTPUT, TENSOR_LIST = "const aclTensor*", "aclTensor*", "const aclTensorList*"
_C_TYPES = INPUT, OUTPUT, TENSOR_LIST, *ATTRIBUTE_READERS

# The workspace's size, the executor and the status.
FirstPhase = tuple[int, Executor | None, int]


class CParameter(NamedTuple):
    c_type: str
    name: str

    @property
    def is_read(self) -> bool:
        """An output is read too if its name ends in Ref."""
        return self.c_type != OUTPUT or self.name.endswith("Ref")


class Declaration:
    """One aclnn operator. A subclass says what its first phase does.

    Args:
        signature: the operator's name, and the C parameters of its first phase, without the last
            two. Only a pointer whose name ends in Optional may be null.
        header: the part of aclnnop/aclnn_HEADER.h that varies, if it is not the name in snake case.
    """

    summary: str  # for the header and the manual

    def __init__(self, signature: str, header: str | None = None) -> None:
        self.name, _, listed = signature.removesuffix(")").partition("(")
        self.parameters = [
            CParameter(*text.strip().rpartition(" ")[::2]) for text in listed.split(",")
        ]
        if not re.fullmatch(r"aclnn\w+", self.name) or self.name in DECLARED:
            raise TypeError(f"{self.name} must begin with aclnn, and be declared only once")
        for c_type, name in self.parameters:
            if c_type not in _C_TYPES:
                raise TypeError(f"{self.name}'s {name} is {c_type}; it must be {listing(_C_TYPES)}")
            if not name.isidentifier() or keyword.iskeyword(name):
                raise TypeError(f"{self.name}'s {name} must have a name that Python allows")
        self.header = header or snake_case(re.sub("^aclnn(Inplace)?", "", self.name))
        self.module = declaring_module("foothill.acl.operators")

    def prepare(self, arguments: Mapping[str, Any]) -> Executor:
        """Checks the arguments, none of which is missing. They go by their C names."""
        raise NotImplementedError


# A declaration is added only when it is complete, since another thread may call it at once.
DECLARED: dict[str, Declaration] = {}


def snake_case(name: str) -> str:
    return re.sub("(?<=[a-z0-9])(?=[A-Z])", "_", name).lower()


def first_phase(module: str, name: str, arguments: Mapping[str, Any]) -> FirstPhase:
    """Imports the module that declares the operator, and with it PyTorch if that needs it."""
    require(**{key: value for key, value in arguments.items() if not key.endswith("Optional")})
    if module != "pages":  # every other module declares composites
        pytorch_loading.load()
    if name not in DECLARED:
        importlib.import_module(f"foothill.acl.operators.{module}")
    executor = DECLARED[name].prepare(arguments)
    return executor.workspace_bytes, executor, ACLNN_SUCCESS
