"""Every kind of parameter and each stock rule, on operators that are declared here."""

import ctypes
import mmap
import subprocess

import aclnn_files
import numpy as np
import pytest
import torch
from acl.calling import assert_refused, call, first_phase, launch, prepared, run, upload
from support import F16, F32, F64, ROOT, normal, run_python

import foothill
from foothill import acl
from foothill.acl import doorway
from foothill.acl.arguments import ATTRIBUTE_READERS
from foothill.acl.composite_phase import aclnn
from foothill.acl.declaration import DECLARED
from foothill.composite import limits, mixed_types, rules, stock_rules
from foothill.composite.by_name import ByName
from foothill.composite.declaration import Composite

NAME = "aclnnTrial"
UNARY = "const aclTensor* self, aclTensor* out"


@pytest.fixture
def declare(monkeypatch):
    """Declares aclnnTrial, and gives foothill.acl the functions that `make generate` would."""

    def declare(parameters, formula, rule, door=None, **parts):
        aclnn(f"{NAME}({parameters})", **door or {})(Composite(formula, rule=rule, **parts))
        exec(aclnn_files.python_functions([DECLARED[NAME]]), generated := {})
        for name in generated["__all__"]:
            monkeypatch.setattr(acl, name, generated[name], raising=False)
        return DECLARED[NAME]

    yield declare
    DECLARED.pop(NAME, None)


def test_like(declare):
    rule = stock_rules.like("self", "dim", types=mixed_types.REALS)
    parameters = "const aclTensor* self, int64_t dim, aclTensor* out"
    declare(parameters, lambda self, dim: self.cumsum(dim), rule, mixes_types=True)
    usual = {"self": np.ones((2, 3), np.int8), "dim": -1, "out": np.zeros((2, 3), F16)}
    run(NAME, **usual)
    assert usual["out"].tolist() == [[1, 2, 3]] * 2
    assert_refused(call(NAME, usual | {"dim": 2}), "dim is 2; it must be -2 to 1")
    assert_refused(call(NAME, usual | {"out": np.zeros(6, F16)}), "it must be (2, 3)")
    assert_refused(call(NAME, usual | {"out": np.zeros((2, 3), np.int8)}), "out is int8")


@pytest.mark.parametrize(
    ("shapes", "expected"),
    [
        ([(), (), ()], ()),
        ([(2, 1), (3,), (4, 1, 1)], (4, 2, 3)),
        ([(1, 0), (5, 1), None], (5, 0)),
        ([(1,) * 40, (2,), None], (*(1,) * 39, 2)),
        ([(0,), (2,), None], None),
        ([(1,), (2,), (3,)], None),
    ],
)
def test_broadcast(shapes, expected):
    tensors = [None if shape is None else torch.empty(shape) for shape in shapes]
    arguments = dict(zip("abc", tensors, strict=True), out_dtype=torch.int8)
    rule = stock_rules.broadcast(*"abc")
    if expected is None:
        with pytest.raises(foothill.AclError, match=r"a has shape .* must broadcast"):
            rule(arguments)
    else:
        assert rule(arguments) == (expected, torch.int8)


@pytest.mark.parametrize("keep_dim", [False, True])
@pytest.mark.parametrize("shape", [(), (2, 3, 4), (2, 0, 4)])
@pytest.mark.parametrize("dims", [0, [], None, [-1], [2, 0], [0, -3], [3]])
def test_reduce_agrees_with_pytorch(shape, dims, keep_dim):
    tensor, rule = torch.zeros(shape), stock_rules.reduce("x", "dims", "keep")
    arguments = {"x": tensor, "dims": dims, "keep": keep_dim, "out_dtype": torch.int8}
    try:
        expected = tensor.sum(dims, keep_dim).shape
    except (IndexError, RuntimeError):
        with pytest.raises(foothill.AclError, match=r"^dims is"):
            rule(arguments)
    else:
        assert rule(arguments).shape == expected


def test_an_int_array_a_flag_and_a_data_type(declare):
    declare(
        "const aclTensor* self, const aclIntArray* dims, bool keepDim, aclDataType dtype, "
        "aclTensor* out",
        lambda self, dims, keep_dim: self.sum(dims, keep_dim),
        stock_rules.reduce("self", "dims", "keep_dim", dtype="dtype"),
        mixes_types=True,
    )
    usual = {"self": np.full((2, 3), 2**30, np.int32), "dims": [0, 1], "keepDim": False}
    usual |= {"dtype": acl.ACL_INT64, "out": np.zeros(1, np.int64)}
    run(NAME, **usual)
    assert usual["out"] == 6 * 2**30
    assert_refused(call(NAME, usual | {"dtype": acl.ACL_INT32}), "out is int64; it must be int32")
    assert_refused(call(NAME, usual | {"dtype": 5}), "dtype is 5")
    assert_refused(call(NAME, usual | {"dtype": acl.ACL_HIFLOAT8}), "dtype is hifloat8")
    assert_refused(call(NAME, usual | {"keepDim": 2}), "keepDim is 2")
    assert_refused(call(NAME, usual | {"dims": [1, -1]}), "dims is (1, -1)")


def test_a_tensor_that_is_changed_in_place(declare, stream, gate):
    def product(self, other):
        """out = self * other."""
        return self * other

    parameters = "aclTensor* selfRef, const aclTensor* other"
    rule = stock_rules.broadcast("self", "other")
    assert declare(parameters, product, rule, mixes_types=True).summary.startswith(
        "selfRef = selfRef *"
    )
    target = np.arange(6, dtype=F16)
    run(NAME, selfRef=target[::-2], other=np.array(2, F32))
    run(NAME, selfRef=target, other=target)
    assert target.tolist() == [0, 4, 4, 36, 16, 100]
    assert_refused(call(NAME, {"selfRef": target, "other": normal((1, 6))}), "selfRef has shape")
    assert_refused(call(NAME, {"selfRef": target, "other": target[::-1]}), "selfRef overlaps")
    assert launch(NAME, prepared(NAME, {"selfRef": target, "other": normal(6)}), stream) == 0
    assert_refused(call(NAME, {"selfRef": normal(6), "other": target}), "writes as selfRef")


def test_optional_inputs_and_outputs(declare):
    def formula(self, bias, scale, extras, sizes):
        total = sum([self, *(extras or [])]) + (0 if bias is None else bias) + sum(sizes or [])
        return -total, total * (1 if scale is None else scale)

    declare(
        "const aclTensor* self, const aclTensor* biasOptional, const aclScalar* scaleOptional, "
        "const aclTensorList* extrasOptional, const aclIntArray* sizesOptional, "
        "aclTensor* negatedOptional, aclTensor* out",
        formula,
        lambda self: (rules.like(self), rules.like(self)),
    )
    one, (negated, out) = np.ones(1, F32), np.zeros((2, 1), F32)
    given = {"biasOptional": one, "scaleOptional": 10, "extrasOptional": [one, one]}
    given |= {"sizesOptional": [3], "negatedOptional": negated}
    run(NAME, self=one, out=out, **dict.fromkeys(given))
    assert (negated, out) == (0, 1)
    run(NAME, self=one, out=out, **given)
    assert (negated, out) == (-7, 70)
    assert_refused(call(NAME, {"self": one, "out": negated, **given}), "overlaps negatedOptional")


def test_results_that_are_the_inputs_themselves_can_be_swapped(declare):
    rule = ByName(lambda a, b: (rules.like(a), rules.like(b)))
    declare("aclTensor* aRef, aclTensor* bRef", lambda a, b: (b, a), rule)
    a, b = np.zeros(3, F32), np.ones(3, F32)
    run(NAME, aRef=a, bRef=b)
    assert (a.tolist(), b.tolist()) == ([1] * 3, [0] * 3)


def llama_cpp_group_norm(rstd_offset):
    """Its mean and rstd have six elements each, and lie in one buffer."""
    memory = np.zeros(64, np.uint8)
    mean, rstd = (np.ndarray((2, 3), F32, memory, offset) for offset in (0, rstd_offset))
    tensors = {"self": np.tile(F32.type([1, 5]), (2, 3, 1)), "out": np.zeros((2, 3, 2), F32)}
    tensors |= {"gammaOptional": None, "betaOptional": None, "mean": mean, "rstd": rstd}
    return tensors | {"batchSize": 2, "channels": 3, "area": 2, "groups": 3, "eps": 0.0}


def test_group_norm_takes_the_overlap_of_llama_cpp_and_no_other():
    run("aclnnGroupNorm", **(arguments := llama_cpp_group_norm(6)))
    assert (arguments["out"] == [-1, 1]).all()
    assert (arguments["rstd"] == 0.5).all()
    for offset in (0, 4, 8, 20):
        assert_refused(call("aclnnGroupNorm", llama_cpp_group_norm(offset)), "rstd overlaps mean")


def test_add_rms_norm_writes_y_last():
    memory = np.full((2, 4), 3, F32)
    arguments = {"x1": memory, "x2": memory.copy(), "gamma": np.ones(4, F32), "eps": 28.0}
    arguments |= {"y": memory, "rstd": np.zeros(2, F32), "x": memory}
    run("aclnnAddRmsNorm", **arguments)
    assert (memory == 6 / 8).all()
    elsewhere = {"y": (other := memory.copy()), "x": other[::-1]}
    assert_refused(call("aclnnAddRmsNorm", arguments | elsewhere), "x overlaps y")


def test_llama_cpp_can_declare_the_rotary_operator_itself():
    """It includes nearly every other header, and gives the output a const."""
    own = "aclnn_rotary_position_embedding.h"
    headers = [path.name for path in ROOT.glob("include/aclnnop/*") if path.name != own]
    source = "".join(f"#include <aclnnop/{name}>\n" for name in headers)
    source += """aclnnStatus aclnnRotaryPositionEmbeddingGetWorkspaceSize(const aclTensor*,
        const aclTensor*, const aclTensor*, int64_t, const aclTensor*, uint64_t*, aclOpExecutor**);
    """
    command = ["cc", "-Wall", "-Werror", "-fsyntax-only", f"-I{ROOT / 'include'}", "-xc", "-"]
    subprocess.run(command, input=source, text=True, check=True)


def test_ones_may_be_added_or_dropped_but_not_moved():
    row = np.ones((1, 3), F32)
    assert_refused(call("aclnnMul", {"self": row, "other": row, "out": row.T.copy()}), "(3, 1)")
    run("aclnnMul", self=row, other=row + 1, out=row[0])
    assert row.tolist() == [[2] * 3]


def test_the_rule_runs_once_for_each_shape(declare):
    shapes = []

    def rule(self):
        shapes.append(self.shape)
        assert self.is_meta
        return rules.like(self)

    declare(UNARY, lambda self: -self, rule)
    for size in (2, 3, 2, 3):
        run(NAME, self=normal(size), out=normal(size))
    assert shapes == [(2,), (3,)]


def test_what_reads_values_is_refused_by_the_second_phase(declare, stream):
    def formula(self):
        rules.indices("self", self, 0, 10)
        return self

    positive = limits.needs("self must not hold 0", lambda self: self.all(), reads_values=True)
    parameters = "const aclTensor* index, aclTensor* out"
    door = {"renames": {"index": "self"}}
    declare(parameters, formula, stock_rules.like("self"), door, limits=[positive])
    arguments = {"index": np.array([0, 10]), "out": np.array([7, 7])}
    assert_refused(launch(NAME, prepared(NAME, arguments)), "index holds 10")
    with foothill.product("a2"):
        executor = prepared(NAME, arguments)
    assert launch(NAME, executor, stream) == 0
    assert_refused(acl.aclrtSynchronizeStream(stream), "index must not hold 0")
    assert arguments["out"].tolist() == [7, 7]


def test_running_out_of_memory_is_a_status(declare):
    declare(UNARY, lambda self: self.new_empty(2**58), stock_rules.like("self"))
    assert_refused(call(NAME, {"self": normal(1), "out": normal(1)}), "memory", code=200000)


def test_hifloat8_is_not_taken_for_uint8():
    codes = acl.tensor(np.ones(2, np.uint8), dtype=acl.ACL_HIFLOAT8)
    arguments = {"self": codes, "other": normal(2), "out": normal(2)}
    assert_refused(call("aclnnMul", arguments), "self is hifloat8")


def test_the_callers_pytorch_settings_change_nothing():
    source = """
        import numpy as np, torch
        from foothill import acl
        tiny, out = np.array([1e-40], np.float32), torch.zeros(1)
        torch.set_flush_denormal(True)
        torch.set_default_dtype(torch.float64)
        with torch.autocast("cpu"), torch.device("meta"), torch.inference_mode():
            _, executor, _ = acl.aclnnMulGetWorkspaceSize(tiny, np.ones(1, np.float32), out)
            print(acl.aclnnMul(None, 0, executor), out.numpy().tobytes() == tiny.tobytes())
        print(out._version)
    """
    assert run_python(source).split() == ["0", "True", "1"]


@pytest.mark.parametrize(
    ("parameters", "door", "words"),
    [
        ("const aclTensor *self, aclTensor* out", {}, "it must be const aclTensor*"),
        ("const aclTensor* self, size_t n, aclTensor* out", {}, "n is size_t"),
        ("const aclTensor* self, int from, aclTensor* out", {}, "a name that Python allows"),
        ("const aclTensor* self, int n, aclTensor* out", {}, "does not take ['n']"),
        ("const aclTensor* x, aclTensor* out", {}, "does not take ['x']"),
        ("const aclTensor* self, aclTensor* outOptional", {}, "needs an output"),
        (UNARY, {"no_effect": ["mode"]}, "no parameter called ['mode']"),
        (UNARY, {"renames": {"x": "self"}}, "no parameter called ['x']"),
        (UNARY, {"codes": {"mode": "ab"}}, "no parameter called ['mode']"),
        (UNARY, {"constants": {"mode": 1}}, "does not take ['mode']"),
    ],
)
def test_a_faulty_declaration(declare, parameters, door, words):
    with pytest.raises(TypeError) as fault:
        declare(parameters, lambda self: self, stock_rules.like("self"), door)
    assert words in str(fault.value)
    assert NAME not in DECLARED


def test_an_operator_is_declared_once(declare):
    declare(UNARY, lambda self: self, stock_rules.like("self"))
    with pytest.raises(TypeError, match="only once"):
        declare(UNARY, lambda self: self, stock_rules.like("self"))


# For each C type that holds no tensor: its ctypes type, an argument, and what the formula gets.
ATTRIBUTES = {
    "const aclScalar*": (ctypes.c_void_p, lambda: acl.aclCreateScalar(-3, acl.ACL_INT8), -3),
    "const aclIntArray*": (ctypes.c_void_p, lambda: acl.aclCreateIntArray([4, -5]), [4, -5]),
    "aclDataType": (ctypes.c_int, lambda: acl.ACL_BF16, torch.bfloat16),
    "char*": (ctypes.c_char_p, lambda: "BSND", "BSND"),
    "const char*": (ctypes.c_char_p, lambda: "", ""),
    "bool": (ctypes.c_bool, lambda: True, True),
    "int64_t": (ctypes.c_int64, lambda: -(2**63), -(2**63)),
    "int32_t": (ctypes.c_int32, lambda: -(2**31), -(2**31)),
    "int": (ctypes.c_int, lambda: 2**31 - 1, 2**31 - 1),
    "int8_t": (ctypes.c_int8, lambda: -128, -128),
    "double": (ctypes.c_double, lambda: -0.1, -0.1),
    "float": (ctypes.c_float, lambda: 0.1, float(np.float32(0.1))),
}

# In place of csrc/capi/interpreter.cpp, so that the library is quick to build.
ENTER_PYTHON = """
extern "C" { void (*enter)(const char*, const char*, const uint64_t*, foothill::Reply*); }
foothill::FastCall::FastCall() : path(nullptr) {}
foothill::FastCall::~FastCall() {}
auto foothill::enter_python(const PackedCall& call) -> Reply {
  Reply reply{};
  enter(call.function, call.letters, call.words, &reply);
  return reply;
}
"""


@pytest.fixture
def every_kind(declare, stream):
    """Declares an operator with a parameter of each type. Gives its arguments, and what it got."""
    assert ATTRIBUTES.keys() == ATTRIBUTE_READERS.keys()
    names, seen = [f"p{index}" for index in range(len(ATTRIBUTES))], []

    def rule(tensors, *values):
        seen[:] = [(type(value), value) for value in values]
        return rules.like(tensors[0])

    listed = ", ".join(map("{} {}".format, ATTRIBUTES, names))
    parameters = f"const aclTensorList* tensors, {listed}, aclTensor* out"
    declare(parameters, lambda tensors: tensors[0], ByName(rule, "tensors", *names))
    arguments = {"tensors": acl.aclCreateTensorList([upload(normal(2, F64))[0]])}
    arguments |= {
        name: make() for name, (_, make, _) in zip(names, ATTRIBUTES.values(), strict=True)
    }
    return arguments | {"out": upload(normal(2, F64))[0]}, seen


RECEIVED = [(type(value), value) for _, _, value in ATTRIBUTES.values()]


def test_each_c_type_from_python(every_kind):
    arguments, seen = every_kind
    run(NAME, **arguments)
    assert seen == RECEIVED
    names = dict(zip(ATTRIBUTES, list(arguments)[1:], strict=False))
    for c_type, value in [("int8_t", 128), ("int", 2**31), ("char*", 1), ("int64_t", 1.0)]:
        status = first_phase(NAME, arguments | {names[c_type]: value})[2]
        assert_refused(status, f"{names[c_type]} is {value}")


def test_each_c_type_through_the_generated_header_and_call_h(every_kind, tmp_path):
    (arguments, seen), operator = every_kind, DECLARED[NAME]
    (tmp_path / "aclnnop").mkdir()
    (tmp_path / "aclnnop/aclnn_trial.h").write_text(aclnn_files.header("trial", [operator]))
    source = aclnn_files.exports([operator], ["trial"]) + ENTER_PYTHON
    includes = [f"-I{folder}" for folder in (tmp_path, ROOT / "include", ROOT / "csrc/capi")]
    flags = ["-std=c++17", "-Wall", "-Wextra", "-Werror", "-shared", "-fPIC", *includes]
    command = ["c++", *flags, "-xc++", "-", "-o", tmp_path / "trial.so"]
    subprocess.run(command, input=source, text=True, check=True)
    library, pointer, text = ctypes.CDLL(tmp_path / "trial.so"), ctypes.c_void_p, ctypes.c_char_p

    @ctypes.CFUNCTYPE(None, text, text, pointer, pointer)
    def enter(name, letters, words, reply):
        doorway.enter(name.decode(), letters.decode(), words, reply)

    pointer.in_dll(library, "enter").value = ctypes.cast(enter, pointer).value
    types = [pointer, *(ctype for ctype, _, _ in ATTRIBUTES.values()), pointer]
    values = [value.encode() if isinstance(value, str) else value for value in arguments.values()]
    packed = [ctype(value) for ctype, value in zip(types, values, strict=True)]
    size, executor = ctypes.c_uint64(1), pointer()
    results = ctypes.byref(size), ctypes.byref(executor)
    assert library.aclnnTrialGetWorkspaceSize(*packed, *results) == 0
    assert (seen, size.value) == (RECEIVED, 0)
    assert library.aclnnTrial(None, size, executor, None) == 0

    # A string may end at the last readable byte, but must end.
    pages = mmap.mmap(-1, 2 * mmap.PAGESIZE)
    end = np.frombuffer(pages, np.uint8).ctypes.data + mmap.PAGESIZE
    assert ctypes.CDLL(None).mprotect(pointer(end), ctypes.c_size_t(mmap.PAGESIZE), 0) == 0
    endings = [(b"a\0", 0), (b"ab", 161002)] if not doorway.system.is_accessible(end, 1) else []
    for ending, status in endings:
        pages[mmap.PAGESIZE - 2 : mmap.PAGESIZE] = ending
        packed[types.index(text)] = pointer(end - 2)
        assert library.aclnnTrialGetWorkspaceSize(*packed, *results) == status
        assert not status or "p3 is 0x" in acl.aclGetRecentErrMsg()
