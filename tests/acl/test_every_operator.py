"""What holds for every aclnn operator that is a composite, on the samples in records/."""

import inspect
import itertools
import re

import aclnn_files
import numpy as np
import pytest
from acl.calling import (
    TYPE_CODES,
    assert_refused,
    call,
    download,
    first_phase,
    launch,
    prepared,
    run,
    upload,
)
from acl.records import RECORDS
from support import GUARDED_LAYOUTS, LAYOUTS, assert_guards_intact, laid_out

import foothill
from foothill import acl
from foothill.acl.composite_phase import CompositeOperator
from foothill.acl.declaration import OUTPUT, TENSOR_LIST
from foothill.reference import rounding

OPERATORS = {
    operator.name: operator
    for operator in aclnn_files.all_declarations()
    if isinstance(operator, CompositeOperator)
}
SAMPLES = {name: record.samples() for name, record in RECORDS.items()}

every_operator = pytest.mark.parametrize("name", RECORDS)


def every_sample(keep):
    cases = [(name, sample) for name in RECORDS for sample in SAMPLES[name] if keep(sample)]
    return pytest.mark.parametrize(
        ("name", "sample"), cases, ids=[f"{name}: {sample.label}" for name, sample in cases]
    )


def converted(name, sample, convert):
    """The arguments, with `convert(parameter, array)` for each tensor. Optional ones are null."""
    arguments = {}
    for parameter in OPERATORS[name].parameters:
        value = sample.arguments.get(parameter.name)
        if parameter.c_type == TENSOR_LIST and value is not None:
            value = [convert(parameter, member) for member in value]
        elif isinstance(value, np.ndarray):
            value = convert(parameter, value)
        arguments[parameter.name] = value
    return arguments


def fresh(name, sample=None):
    return converted(name, sample or SAMPLES[name][0], lambda _, array: array.copy())


def output_names(name):
    return [
        parameter.name for parameter in OPERATORS[name].parameters if parameter.c_type == OUTPUT
    ]


def tensors(arguments):
    """By the names that messages give them."""
    found = {}
    for name, value in arguments.items():
        members = enumerate(value) if isinstance(value, list) else ()
        found |= {name: value} | {f"{name}[{index}]": member for index, member in members}
    return {name: value for name, value in found.items() if isinstance(value, np.ndarray)}


def replace_tensor(arguments, label, array):
    name, _, index = label.removesuffix("]").partition("[")
    holder, key = (arguments[name], int(index)) if index else (arguments, name)
    holder[key] = array


def contents(arguments):
    return {name: array.tobytes() for name, array in tensors(arguments).items()}


def reference(name, arguments):
    """The exact value of each output that is given."""

    def widened(value):
        if isinstance(value, list):
            return list(map(widened, value))
        if isinstance(value, np.ndarray):
            return value.astype(np.int64 if value.dtype.kind in "biu" else np.float64)
        # Otherwise NumPy would compute with integer tensors in float64.
        is_whole = isinstance(value, float) and value.is_integer() and abs(value) < 2**31
        return int(value) if is_whole else value

    formula = RECORDS[name].reference
    named = arguments | {re.sub("(Optional|Ref)$", "", key): arguments[key] for key in arguments}
    with np.errstate(all="ignore"):
        results = formula(*(widened(named[key]) for key in inspect.signature(formula).parameters))
    pairs = zip(output_names(name), results if type(results) is tuple else [results], strict=True)
    return {output: np.asarray(exact) for output, exact in pairs if arguments[output] is not None}


def assert_right(name, arguments, expected):
    for output, exact in expected.items():
        actual = arguments[output]
        exact = exact.reshape(actual.shape)
        if actual.dtype.kind in "biu":
            np.testing.assert_array_equal(actual, exact.astype(actual.dtype))
            continue
        values, is_finite = actual.astype(np.float64), np.isfinite(exact)
        np.testing.assert_array_equal(values[~is_finite], exact[~is_finite])
        values, exact = values[is_finite], exact[is_finite].astype(np.float64)
        if actual.dtype == np.float64:  # the tolerances are float32's
            np.testing.assert_allclose(
                values, exact, rtol=0, atol=2**-45 * abs(exact).max(initial=0)
            )
            continue
        slack = RECORDS[name].tolerance * abs(exact).max(initial=0)
        assert (abs(values - exact) <= rounding.ulp(exact, actual.dtype.name) / 2 + slack).all()


def run_and_check(name, arguments):
    expected = reference(name, arguments)
    run(name, **arguments)
    assert_right(name, arguments, expected)


@pytest.mark.parametrize("name", sorted({*OPERATORS, *RECORDS}))
def test_each_operator_has_a_full_record(name):
    assert name in RECORDS, "add a record to tests/acl/records"
    assert name in OPERATORS, "the record names no declared operator"
    computed = [sample for sample in SAMPLES[name] if not sample.is_refused]
    assert len(computed) < len(SAMPLES[name]), "the record needs a refusal"
    sizes = [array.size for sample in computed for array in tensors(sample.arguments).values()]
    assert 0 in sizes, "the record needs a sample with an empty tensor"
    names = {parameter.name for parameter in OPERATORS[name].parameters}
    assert {key for sample in SAMPLES[name] for key in sample.arguments} == names


@every_sample(lambda sample: not sample.is_refused)
def test_values(name, sample):
    arguments = fresh(name, sample)
    before = contents(arguments)
    run_and_check(name, arguments)
    changed = {key for key, held in contents(arguments).items() if held != before[key]}
    assert changed <= set(output_names(name))


@every_sample(lambda sample: sample.is_refused or sample.product)
def test_a_refusal_names_the_argument_and_writes_nothing(name, sample):
    arguments = fresh(name, sample)
    before = contents(arguments)
    with foothill.product(sample.product):
        assert_refused(call(name, arguments), name, sample.label)
    assert set(re.findall(r"\w+", sample.label)) & arguments.keys()
    assert contents(arguments) == before


@every_sample(lambda sample: sample.product)
def test_a_limit_can_be_lifted_for_a_call_that_was_refused(name, sample, monkeypatch):
    with foothill.product(sample.product):
        assert call(name, fresh(name, sample)) == 161002
        monkeypatch.setenv("FOOTHILL_NPU_LIMITS", "off")
        run_and_check(name, fresh(name, sample))


@every_operator
@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_strides(name, layout):
    def place(_, array):
        return laid_out(array, layout) if array.ndim else array.copy()

    arguments = converted(name, SAMPLES[name][0], place)
    run_and_check(name, arguments)
    for array in tensors(arguments).values():
        if layout in GUARDED_LAYOUTS and array.ndim:
            assert_guards_intact(array)


@every_operator
def test_an_input_may_have_a_stride_of_0_and_an_output_may_not(name):
    def place(parameter, array):
        if parameter.c_type == OUTPUT or not array.ndim:
            return array.copy()
        return np.broadcast_to(array[:1], array.shape)

    arguments = converted(name, SAMPLES[name][0], place)
    run_and_check(name, arguments)
    for output in output_names(name):
        if (array := arguments[output]) is not None and array.size > 1:
            collapsed = np.lib.stride_tricks.as_strided(array, strides=[0] * array.ndim)
            assert_refused(call(name, arguments | {output: collapsed}), f"{output} overlaps itself")


@every_operator
def test_an_output_may_be_exactly_an_input(name):
    for sample in (sample for sample in SAMPLES[name] if not sample.is_refused):
        given = tensors(sample.arguments)
        for output, label in itertools.product(given.keys() & output_names(name), given):
            kinds = {(given[key].shape, given[key].dtype) for key in (output, label)}
            if len(kinds) == 1 and label not in output_names(name):
                arguments = fresh(name, sample)
                shared = tensors(arguments)[label]
                run_and_check(name, arguments | {output: shared})


@every_operator
def test_partial_overlaps_are_refused(name):
    given = tensors(SAMPLES[name][0].arguments)
    for output, label in itertools.product(given.keys() & output_names(name), given):
        if label == output or given[label].size < 2:
            continue
        arguments = fresh(name)
        memory = np.zeros(given[output].nbytes + given[label].nbytes, np.uint8)
        for key, offset in (label, 0), (output, given[label].itemsize):
            replace_tensor(
                arguments, key, np.ndarray(given[key].shape, given[key].dtype, memory, offset)
            )
        assert_refused(call(name, arguments), "overlaps", output, label)
        assert not memory.any()


@every_operator
@pytest.mark.parametrize("reshape", [np.squeeze, lambda array: array[None, ..., None, None]])
def test_an_output_may_have_more_or_fewer_ones(name, reshape):
    def place(parameter, array):
        return array.copy() if parameter.is_read else reshape(array.copy())

    run_and_check(name, converted(name, SAMPLES[name][0], place))


@every_operator
def test_null_is_reported_before_any_other_fault(name):
    nonsense = dict.fromkeys(fresh(name), object())
    for missing in (key for key in nonsense if not key.endswith("Optional")):
        assert first_phase(name, nonsense | {missing: None}) == (0, None, 161001)
        assert f"{missing} is missing" in acl.aclGetRecentErrMsg()


@every_operator
def test_an_argument_of_the_wrong_kind_is_named(name):
    for key in (arguments := fresh(name)):
        assert_refused(call(name, arguments | {key: object()}), f"{key} is of type object")


EXTREMES = {
    "const aclScalar*": [0, -1, 2**63 - 1, -(2**63), 1e300, -np.inf, np.nan],
    "const aclIntArray*": [[], [0], [-1, -1], [2**63 - 1] * 2, [-(2**63), 0], [1] * 64],
    "int64_t": [0, -1, 2**31, 2**63 - 1, -(2**63)],
    "double": [0.0, 1e300, np.inf, np.nan],
}


@every_operator
def test_an_extreme_value_is_computed_or_refused(name):
    for c_type, key in OPERATORS[name].parameters:
        for value in EXTREMES.get(c_type, []):
            status = call(name, fresh(name) | {key: value})
            assert status in (0, 161002), acl.aclGetRecentErrMsg()


@every_operator
def test_every_type_is_computed_or_refused(name):
    for dtype in TYPE_CODES.keys() - {"hifloat8", "int4"}:

        def place(_, array, dtype=dtype):
            return np.ones(array.shape, dtype) if array.dtype == np.float32 else array.copy()

        status = call(name, converted(name, SAMPLES[name][0], place))
        assert status in (0, 161002), acl.aclGetRecentErrMsg()


@every_operator
def test_an_executor_runs_once_unless_it_is_repeatable(name):
    arguments = fresh(name)
    once, again = prepared(name, arguments), prepared(name, arguments)
    assert contents(arguments) == contents(fresh(name))
    assert launch(name, once) == 0
    assert_refused(launch(name, once), "has run already")
    assert acl.aclSetAclOpExecutorRepeatable(again) == 0
    for _ in range(3):
        for array in tensors(arguments).values():
            array[...] = np.roll(array, 1)
        expected = reference(name, arguments)
        assert launch(name, again) == 0
        assert_right(name, arguments, expected)
    assert acl.aclDestroyAclOpExecutor(again) == 0
    assert_refused(launch(name, again), "destroyed")


def described(name, arguments):
    """Returns the arguments as a C program has them, and the address of each tensor."""
    handles, addresses = dict(arguments), {}
    for label, array in tensors(arguments).items():
        handles[label], addresses[label] = upload(array)
    for c_type, key in OPERATORS[name].parameters:
        if (value := arguments[key]) is None:
            continue
        if c_type == TENSOR_LIST:
            members = [handles.pop(f"{key}[{index}]") for index in range(len(value))]
            handles[key] = acl.aclCreateTensorList(members)
        elif c_type == "const aclScalar*":
            code = acl.ACL_DOUBLE if isinstance(value, float) else acl.ACL_INT64
            handles[key] = acl.aclCreateScalar(value, code)
        elif c_type == "const aclIntArray*":
            handles[key] = acl.aclCreateIntArray(value)
    return handles, addresses


def destroy(name, handles):
    for c_type, key in OPERATORS[name].parameters:
        if kind := re.fullmatch(r"(?:const )?acl(\w+)\*", c_type):
            assert getattr(acl, f"aclDestroy{kind[1]}")(handles[key]) == 0


@every_operator
def test_descriptors_may_be_destroyed_after_the_first_phase(name, stream):
    for sample in (sample for sample in SAMPLES[name] if not sample.is_refused):
        arguments = fresh(name, sample)
        expected, (handles, addresses) = reference(name, arguments), described(name, arguments)
        executor = prepared(name, handles)
        destroy(name, handles)
        assert launch(name, executor, stream) == acl.aclrtSynchronizeStream(stream) == 0
        for output in expected:
            assert download(addresses[output], arguments[output]) == 0
        assert_right(name, arguments, expected)
        assert_refused(call(name, handles), "has been destroyed")


@every_operator
def test_the_race_detector_sees_every_tensor(name, stream, gate):
    arguments = fresh(name)
    expected, (handles, addresses) = reference(name, arguments), described(name, arguments)
    assert launch(name, prepared(name, handles), stream) == 0
    for label, array in tensors(arguments).items():
        is_written = label in expected
        assert download(addresses[label], array.copy()) == (100000 if is_written else 0)
        words = f"{name} {'writes' if is_written else 'reads'} as {label}"
        assert_refused(acl.aclrtMemset(addresses[label], 1, 0, 1), words, code=100000)
    assert_refused(call(name, handles), "has not been synchronised")
    for label in addresses.keys() - expected.keys():
        assert acl.aclrtFree(addresses[label]) == 0  # queued work keeps it
    gate.set()
    assert acl.aclrtSynchronizeStream(stream) == 0
    for output in expected:
        assert download(addresses[output], arguments[output]) == 0
    assert_right(name, arguments, expected)


@every_operator
def test_memory_that_is_freed_between_the_phases_is_refused(name, stream):
    for label in tensors(fresh(name)):
        handles, addresses = described(name, fresh(name))
        executor = prepared(name, handles)
        assert acl.aclrtFree(addresses[label]) == 0
        assert_refused(launch(name, executor, stream), label, "has been freed")
