"""Matrix products."""

import torch
from torch import Tensor

from foothill.acl import half_bytes
from foothill.acl.composite_phase import aclnn
from foothill.acl.weight_sizes import WEIGHT_TYPES
from foothill.backends import cpu
from foothill.composite import rules
from foothill.composite.attention.spelling import Spelling
from foothill.composite.declaration import Composite, Function, composite
from foothill.composite.matmul import batches, few_rows, floats, weight_quantized
from foothill.composite.matmul.weight_quantized import WeightQuant
from foothill.composite.rules import FLOATS, TensorMeta
from foothill.core.dtypes import INT4_PAIRS
from foothill.core.errors import AclError
from foothill.core.operator import Launch
from foothill.core.tensor import Spec
from foothill.core.tensor.pytorch import STORAGE

# The cubeMathType that computes in float16. The others only allow a device less precision.
_USE_FLOAT16 = 2


def _check_types(cube_math_type: int, out_dtype: torch.dtype, **operands: Tensor) -> None:
    rules.floats(**operands)
    rules.choice("cube_math_type", cube_math_type, range(4))
    if out_dtype not in FLOATS:
        raise AclError(
            f"out_dtype is {rules.type_names(out_dtype)}; it must be {rules.type_names(*FLOATS)}"
        )


def _as_matrices(left: Tensor, right: Tensor) -> tuple[Tensor, Tensor]:
    """A vector is a row on the left, and a column on the right."""
    return left[None] if left.ndim == 1 else left, right[:, None] if right.ndim == 1 else right


def _product(left: Tensor, right: Tensor, cube_math_type: int) -> Tensor:
    if cube_math_type == _USE_FLOAT16:
        left, right = (x.half() if x.dtype == torch.float32 else x for x in (left, right))
    return floats.product(*_as_matrices(left, right))


def _kernel(self: Spec, mat2: Spec, out: Spec, cubeMathType: int) -> Launch | None:
    left = self.with_ones_as((1, *self.shape)) if self.rank == 1 else self
    right = mat2.with_ones_as((*mat2.shape, 1)) if mat2.rank == 1 else mat2
    return few_rows.launch(left, right, out, rounds_to_float16=cubeMathType == _USE_FLOAT16)


def _matmul_rule(
    self: Tensor, mat2: Tensor, cube_math_type: int, out_dtype: torch.dtype
) -> TensorMeta:
    _check_types(cube_math_type, out_dtype, self=self, mat2=mat2)
    rules.rank("self", self, 1)
    rules.rank("mat2", mat2, 1)
    rules.shape("mat2", mat2, (*mat2.shape[:-2], self.shape[-1], None)[: mat2.ndim])
    batch = batches.check("mat2", *_as_matrices(self, mat2))
    columns = mat2.shape[-1:] if mat2.ndim > 1 else ()
    return TensorMeta((*batch, *self.shape[-2:-1], *columns), out_dtype)


def _of_rank(rank: int) -> Function:
    def rule(self: Tensor, mat2: Tensor, cube_math_type: int, out_dtype: torch.dtype) -> TensorMeta:
        rules.shape("self", self, [None] * rank)
        rules.shape("mat2", mat2, [None] * rank)
        return _matmul_rule(self, mat2, cube_math_type, out_dtype)

    return rule


_OPERANDS = "const aclTensor* self, const aclTensor* mat2, aclTensor* out, int8_t cubeMathType"


@aclnn(f"aclnnMatmul({_OPERANDS})", kernel=_kernel)
@composite(rule=_matmul_rule)
def matmul(self: Tensor, mat2: Tensor, cube_math_type: int) -> Tensor:
    """out = self @ mat2, with vectors and broadcasting as in NumPy. Each tensor may have any of the
    three float types, and the sums are float32. A cube_math_type of 2 first rounds float32 inputs
    to float16; 0, 1 and 3 leave them as they are.
    """
    return _product(self, mat2, cube_math_type)


@aclnn(f"aclnnMm({_OPERANDS})", kernel=_kernel)
@composite(rule=_of_rank(2))
def mm(self: Tensor, mat2: Tensor, cube_math_type: int) -> Tensor:
    """out = self @ mat2, for (M, K) and (K, N). It computes as aclnnMatmul does."""
    return _product(self, mat2, cube_math_type)


@aclnn(f"aclnnBatchMatMul({_OPERANDS})", header="batch_matmul", kernel=_kernel)
@composite(rule=_of_rank(3))
def batch_matmul(self: Tensor, mat2: Tensor, cube_math_type: int) -> Tensor:
    """out = self @ mat2, for (B, M, K) and (B, K, N), where either B may be 1. It computes as
    aclnnMatmul does.
    """
    return _product(self, mat2, cube_math_type)


def _mv_rule(self: Tensor, vec: Tensor, cube_math_type: int, out_dtype: torch.dtype) -> TensorMeta:
    _check_types(cube_math_type, out_dtype, self=self, vec=vec)
    rules.shape("self", self, (None, None))
    rules.shape("vec", vec, self.shape[1:])
    return TensorMeta(self.shape[:1], out_dtype)


@aclnn(
    "aclnnMv(const aclTensor* self, const aclTensor* vec, aclTensor* out, int8_t cubeMathType)",
    kernel=lambda self, vec, out, cubeMathType: _kernel(
        vec, self.permuted([1, 0]), out, cubeMathType
    ),
)
@composite(rule=_mv_rule)
def mv(self: Tensor, vec: Tensor, cube_math_type: int) -> Tensor:
    """out = self @ vec, for (M, K) and (K,). It computes as aclnnMatmul does."""
    return _product(vec, self.T, cube_math_type)


def _trans_weight_rule(weight: Tensor) -> TensorMeta:
    rules.dtype("weight", weight, *[STORAGE[name] for name in WEIGHT_TYPES])
    rules.rank("weight", weight, 2)
    return rules.like(weight)


@aclnn(
    "aclnnTransMatmulWeight(aclTensor* weightRef)",
    kernel=lambda weightRef: cpu.nothing(),
)
@composite(rule=_trans_weight_rule)
def trans_matmul_weight(weight: Tensor) -> Tensor:
    """Leaves the bytes as they are. A device would move them into its NZ format, after which only a
    product could read them.
    """
    return weight


_WITHOUT_WEIGHT_DTYPE = Spelling(renamed={}, fixed={"weight_dtype": None})


def _weight_quant_rule(
    a: WeightQuant, quant_scale: Tensor | None, quant_offset: Tensor | None
) -> TensorMeta:
    rules.absent(
        "since that is not implemented", quant_scale=quant_scale, quant_offset=quant_offset
    )
    rules.dtype("weight", a.weight, torch.int8, STORAGE[INT4_PAIRS], torch.int32)
    rules.rank("x", a.x, 2)
    if a.weight.dtype == STORAGE[INT4_PAIRS]:
        # The shared rule would infer from K which dimension is packed. Here the strides say.
        shape = half_bytes.shape_of(a.weight.shape, a.weight.stride())
        if shape[-2:-1] != (a.depth,) or shape[:-2] != a.weight.shape[:-2]:
            raise AclError(
                f"weight has shape {shape}; it must end in ({a.depth}, any), with a stride of 1 in "
                "one of those two dimensions"
            )
    return weight_quantized.weight_quant_rule(a)


def _weight_quant_kernel(
    x: Spec,
    weight: Spec,
    antiquantScale: Spec,
    antiquantOffsetOptional: Spec | None,
    biasOptional: Spec | None,
    antiquantGroupSize: int,
    y: Spec,
) -> Launch | None:
    if antiquantOffsetOptional or biasOptional:
        return None
    return few_rows.launch(x, weight, y, antiquantScale, antiquantGroupSize)


@aclnn(
    "aclnnWeightQuantBatchMatmulV2(const aclTensor* x, const aclTensor* weight, "
    "const aclTensor* antiquantScale, const aclTensor* antiquantOffsetOptional, "
    "const aclTensor* quantScaleOptional, const aclTensor* quantOffsetOptional, "
    "const aclTensor* biasOptional, int antiquantGroupSize, aclTensor* y)",
    kernel=_weight_quant_kernel,
    int4=["weight"],
)
@_WITHOUT_WEIGHT_DTYPE.of(
    Composite(weight_quantized.weight_quant, rule=_weight_quant_rule),
    _WITHOUT_WEIGHT_DTYPE.limits(weight_quantized.WEIGHT_QUANT_LIMITS),
)
def weight_quant_batch_matmul() -> None:
    """y = x @ ((weight + antiquant_offset) * antiquant_scale) + bias, as in
    npu_weight_quant_batchmatmul. weight is int8 or int4, and each scale serves antiquant_group_size
    of its rows, or all of them if that is 0. quant_scale and quant_offset are not implemented.
    """
