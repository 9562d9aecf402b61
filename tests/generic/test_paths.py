"""One rule, one answer: on every path a sample has one result, and a refusal one verdict."""

import inspect

import numpy as np
import pytest
import torch
from samples import SMALL_SAMPLES, each_refusal, each_small_sample
from support import assert_same_bytes, compiled, refused, thorough, to_numpy, to_torch
from torch._subclasses import FakeTensorMode

import foothill
from foothill import acl

pytestmark = pytest.mark.filterwarnings("ignore:The given NumPy array is not writable")


class Unfamiliar(np.ndarray):
    """The shortcut does not know this type, so each call is checked afresh."""


class Subclass(torch.Tensor):
    pass


def as_array(value):
    return to_numpy(value) if torch.is_tensor(value) else value


def cold(sample, out=None):
    return sample.map(lambda array: as_array(array).view(Unfamiliar))(out)


def warm(sample, out=None):
    """After the record's samples, which a stale recipe would mistake this call for."""
    for other in SMALL_SAMPLES.values():
        if (
            other.record is sample.record
            and other.map(np.shape).arrays == sample.map(np.shape).arrays
        ):
            with foothill.product(None):
                other.map(to_torch)()
    tensors = sample.map(to_torch)
    tensors(out)
    return tensors(out)


def subclass(sample, out=None):
    return sample.map(lambda array: to_torch(array).as_subclass(Subclass))(out)


def tracked(sample):
    return sample.map(lambda a: to_torch(a).requires_grad_(to_torch(a).is_floating_point()))()


def in_a_graph(sample, out=None):
    return sample.map(to_torch)(out, compiled(sample.function))


def meta(sample):
    return sample.map(lambda array: torch.empty_like(to_torch(array), device="meta"))()


def fake(sample):
    tensors = sample.map(to_torch)
    with FakeTensorMode() as mode:
        return tensors.map(mode.from_tensor)()


WITH_VALUES, WITHOUT_VALUES = [cold, warm, subclass, tracked, in_a_graph], [meta, fake]


def outlines(tensors):
    return [(tensor.shape, tensor.stride(), tensor.dtype) for tensor in tensors]


@each_small_sample()
def test_a_sample_has_one_result(sample):
    expected = sample.map(to_torch)()
    for path in WITH_VALUES:
        assert_same_bytes(path(sample), expected)
    for path in WITHOUT_VALUES:
        assert outlines(path(sample)) == outlines(expected)


@each_refusal()
@pytest.mark.parametrize("path", [cold, warm, subclass, tracked, *WITHOUT_VALUES])
def test_a_refusal_has_one_verdict(sample, refusal, path):
    with foothill.product(refusal.product):
        if refusal.reads_values and path in WITHOUT_VALUES:
            path(sample)
        else:
            with refused(*refusal.words, code=refusal.code):
                path(sample)


# A refusal costs torch.compile a second, so CI takes a share of them.
@each_refusal(step=thorough(1, 16))
def test_a_refusal_has_that_verdict_in_a_graph(sample, refusal):
    test_a_refusal_has_one_verdict(sample, refusal, in_a_graph)


@each_refusal()
@pytest.mark.contract
def test_the_function_and_a_public_reference_refuse_alike(sample, refusal):
    reference = getattr(foothill.reference, sample.record.name, None)
    for function in filter(None, [sample.function, reference]):
        with foothill.product(refusal.product), refused(*refusal.words, code=refusal.code):
            sample(function=function)


def has_two_phases(sample):
    """Whether the page's function exists, and has a place for each of the arguments."""
    operator, options = sample.record.operator, sample.options
    lacking = {"beta", "rounding", "out", "dtype", "scales"} & {*sample.arrays, *options}
    is_plain = all(options[name] is None for name in options if name in operator.inputs)
    is_sized = type(size := options.get("input_size", (1, 1, 1))) is tuple and len(size) == 3
    is_ncdhw = options.get("layout", "NCDHW") == "NCDHW"
    return bool(operator.page_names) and is_plain and is_sized and is_ncdhw and not lacking


def two_phases(sample, out):
    """Returns the status."""
    operator, first = sample.record.operator, next(iter(sample.arrays.values()))
    values = {"axis": -1, "epsilon": 1e-6, "div_mode": True} | sample.options | sample.arrays
    values |= dict(zip(operator.outputs, out, strict=True))
    if "input_size" in values:
        values["input_size"] = (*first.shape[:2], *values["input_size"])
    given = {"outputSize": first.shape[2:], **dict.fromkeys(["scalesD", "scalesH", "scalesW"], 0.0)}
    given = {page: values.get(name) for name, page in operator.page_names.items()} | given
    plan = getattr(acl, f"aclnn{operator.page.title}GetWorkspaceSize")
    size, executor, status = plan(*[given[name] for name in inspect.signature(plan).parameters])
    run = getattr(acl, f"aclnn{operator.page.title}")
    return status or run(np.empty(size, np.uint8), size, executor, None)


def page_outputs(sample):
    """The page wants even an output that is not written."""
    with foothill.product(None):
        results = sample.function(**sample.arrays, **sample.options)
    results = results if isinstance(results, tuple) else [results]
    return [np.zeros_like(results[0] if result is None else result) for result in results]


@each_small_sample(has_two_phases)
@pytest.mark.parametrize("product", ["a2", "950", "inference"])
def test_two_phases_agree_on_a_sample(sample, product):
    out = page_outputs(sample)
    with foothill.product(product):
        status = two_phases(sample, out)
        if status:
            with refused(code=status):
                sample()
        else:
            assert_same_bytes([out[0], out[-1]], [sample()[0], sample()[-1]])


def test_each_page_has_a_sample_that_two_phases_accept():
    accepted = {
        sample.record.name
        for sample in filter(has_two_phases, SMALL_SAMPLES.values())
        if two_phases(sample, page_outputs(sample)) == 0
    }
    assert accepted == {
        s.record.name for s in SMALL_SAMPLES.values() if s.record.operator.page_names
    }


@each_refusal(has_two_phases)
def test_two_phases_agree_on_a_refusal(sample, refusal):
    like = next(
        s for s in SMALL_SAMPLES.values() if s.record is sample.record and has_two_phases(s)
    )
    try:
        out = page_outputs(sample)
    except foothill.AclError:
        out = page_outputs(like)
    with foothill.product(refusal.product):
        assert two_phases(sample, out) == refusal.code


@each_small_sample(lambda sample: sample.takes_out)
@pytest.mark.parametrize("path", [cold, warm, subclass])
def test_out_is_written_or_refused_alike(sample, path):
    expected = sample()
    for convert in (to_torch, np.asarray):
        out = [convert(np.zeros_like(np.asarray(result))) for result in expected]
        path(sample, out)
        assert_same_bytes(out, expected)

    # The last output lies over the last input.
    name, out = (
        list(sample.arrays)[-1],
        [to_torch(np.zeros_like(np.asarray(result))) for result in expected],
    )
    source, last = sample.arrays[name], np.asarray(expected[-1])
    memory = torch.zeros(source.nbytes + last.nbytes, dtype=torch.uint8)

    def over_memory(array):
        return memory[: array.nbytes].view(to_torch(array).dtype).view(array.shape)

    shared = sample.map(over_memory, [name])
    shared.arrays[name].copy_(to_torch(source))
    before = memory.clone()
    with refused("overlaps", name):
        path(shared, [*out[:-1], over_memory(last)])
    assert_same_bytes(memory, before)


# Each is compiled three times, so CI takes a share of them.
@pytest.mark.parametrize(
    "name", [name for name, sample in SMALL_SAMPLES.items() if sample.takes_out][:: thorough(1, 12)]
)
def test_out_is_written_or_refused_alike_in_a_graph(name):
    test_out_is_written_or_refused_alike(SMALL_SAMPLES[name], in_a_graph)
