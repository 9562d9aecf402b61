"""What holds for every torch_npu call, over its record's samples.

Under `foothill npu` the same tests run on npu tensors; device/test_programs.py starts them there.
"""

import contextlib
import re

import numpy as np
import pytest
import torch
from records import RECORDS
from records.attention.training import gradient_call
from records.record import for_reference
from records.references.values import Value
from records.running import (
    DEVICE,
    first_of_each_overload,
    forward_and_backward,
    overload_of,
    placed,
    samples,
    tensors_of,
)
from support import bits
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils._pytree import tree_map_only

import foothill
from foothill.composite import kernels
from foothill.core import limits
from foothill.npu.calls.table import CALLS, define_operators

each_record = pytest.mark.parametrize("record", RECORDS.values(), ids=RECORDS)
each_that_trains = pytest.mark.parametrize(
    "record",
    [record for record in RECORDS.values() if record.gradients],
    ids=lambda record: record.name,
)


@pytest.fixture(autouse=True)
def limits_off(monkeypatch):
    monkeypatch.setenv("FOOTHILL_NPU_LIMITS", "off")


def assert_right(record, sample, results):
    assert not record.faults(results, record.expected(sample.arguments)), sample.label


def assert_unchanged(arguments, sample, but=()):
    for name in arguments.keys() - set(but):
        for now, before in zip(
            *map(tensors_of, (arguments[name], sample.arguments[name])), strict=True
        ):
            assert np.array_equal(bits(now.cpu().flatten()), bits(before.flatten())), name


def operator_of(overload):
    define_operators()
    packet = getattr(getattr(torch.ops, overload.namespace), overload.name)
    return getattr(packet, overload.key)


def test_every_call_has_a_record():
    assert sorted(RECORDS) == sorted(CALLS)


@each_record
def test_values(record):
    for sample in samples(record):
        arguments = placed(record, sample)
        results = record.run(arguments)
        assert_right(record, sample, results)
        assert all(result.device.type == DEVICE for result in results)
        assert_unchanged(arguments, sample, but=overload_of(record, sample).written)


@each_record
def test_values_without_the_cpu_kernels(record, monkeypatch):
    """As on a GPU, where PyTorch's operators do their work."""
    monkeypatch.setattr(kernels, "serve", lambda *_: False)
    for sample in samples(record, "computed"):
        assert_right(record, sample, record.run(placed(record, sample)))
    for sample in samples(record, "refused by value"):
        with pytest.raises(foothill.AclError, match=re.escape(sample.label)):
            record.run(placed(record, sample))


def with_other_values(tensor):
    """Any index may be 0. Masks, which are narrower, and lengths on the host stay as they are."""
    if tensor.dtype in (torch.int32, torch.int64) and not tensor.is_cpu:
        return tensor.zero_()
    return (
        tensor.neg_() if tensor.dtype in (torch.float16, torch.bfloat16, torch.float32) else tensor
    )


@each_record
def test_earlier_calls_with_the_same_shapes_change_nothing(record):
    """The device repeats such a call without Python."""
    for sample in samples(record, "computed", "refused by value"):
        arguments = placed(record, sample)
        earlier = tree_map_only(torch.Tensor, with_other_values, placed(record, sample))
        earlier |= {name: mask for name, mask in arguments.items() if name == "atten_mask"}
        for _ in range(2):
            with contextlib.suppress(foothill.AclError):
                record.run(earlier)
        if sample.fate == "computed":
            assert_right(record, sample, record.run(arguments))
            continue
        with pytest.raises(foothill.AclError, match=re.escape(sample.label)):
            record.run(arguments)
        assert_unchanged(arguments, sample)


@each_record
def test_a_replay_computes_with_the_values_that_it_finds(record, monkeypatch):
    for _, sample in first_of_each_overload(record):
        monkeypatch.setenv("FOOTHILL_PRODUCT", sample.product)
        monkeypatch.setenv("FOOTHILL_NPU_LIMITS", "refuse" if sample.fate == "computed" else "off")
        arguments = placed(record, sample)
        on_device = [tensor for tensor in tensors_of(arguments) if not tensor.is_cpu]
        values = [tensor.clone() for tensor in on_device]
        for tensor in on_device:
            tensor.zero_()
        with torch.npu.graph(graph := torch.npu.NPUGraph()):
            results = record.run(arguments)
        for tensor, value in zip(on_device, values, strict=True):
            tensor.copy_(value)
        graph.replay()
        torch.npu.synchronize()
        assert_right(record, sample, results)


if DEVICE != "npu":  # only the device has graphs
    del test_a_replay_computes_with_the_values_that_it_finds


def stepped(tensor):
    wide = tensor.new_zeros(*tensor.shape, 3)
    return wide[..., 1].copy_(tensor)


def transposed(tensor):
    order = list(reversed(range(tensor.ndim)))
    return tensor.permute(order).contiguous().permute(order)


@each_record
@pytest.mark.parametrize("arrange", [stepped, transposed])
def test_views(record, arrange):
    for sample in samples(record, "computed"):
        assert_right(record, sample, record.run(placed(record, sample, arrange=arrange)))


@each_record
def test_autocast_inference_mode_and_the_default_type_change_nothing(record):
    for sample in samples(record, "computed")[:6]:
        torch.set_default_dtype(torch.float64)
        try:
            with torch.inference_mode(), torch.autocast(DEVICE, torch.bfloat16):
                results = record.run(placed(record, sample))
        finally:
            torch.set_default_dtype(torch.float32)
        assert_right(record, sample, results)


@each_record
def test_meta_tensors_give_the_shapes_and_types(record):
    for sample in samples(record):
        real, meta = (record.run(placed(record, sample, device)) for device in (DEVICE, "meta"))
        assert all(result.is_meta for result in meta)
        assert [(result.shape, result.dtype) for result in meta] == [
            (result.shape, result.dtype) for result in real
        ], sample


@each_record
def test_refusals_name_their_cause_and_write_nothing(record):
    for sample in samples(record, "refused", "refused by value"):
        arguments = placed(record, sample)
        with pytest.raises(foothill.AclError, match=re.escape(sample.label)):
            record.run(arguments)
        assert_unchanged(arguments, sample)
    for sample in samples(record, "refused"):
        with pytest.raises(foothill.AclError, match=re.escape(sample.label)):
            record.run(placed(record, sample, "meta"))


@each_record
def test_a_missing_or_misplaced_tensor_is_refused(record):
    overload = overload_of(record, usual := samples(record)[0])
    for name in overload.required:
        with pytest.raises(foothill.AclError, match=f"{name} is missing") as refusal:
            record.run({**placed(record, usual), name: None})
        assert refusal.value.code == 161001
        with pytest.raises(foothill.AclError, match=name):
            record.run({**placed(record, usual), name: "a string"})
        if DEVICE == "npu":
            wrong = usual.arguments[name].to("npu" if name in overload.on_host else "cpu")
            with pytest.raises(foothill.AclError, match=f"{name} is on"):
                record.run({**placed(record, usual), name: wrong})


def product_of(sample):
    """npu tensors obey a2 unasked, and host tensors only when it is chosen."""
    return foothill.product(None if (DEVICE, sample.product) == ("npu", "a2") else sample.product)


@each_record
def test_limits(record, monkeypatch):
    monkeypatch.setenv("FOOTHILL_NPU_LIMITS", "refuse")
    for sample in samples(record, "computed"):
        with product_of(sample):
            forward_and_backward(record, sample)
    for sample in samples(record, "limited", "limited backward"):
        words = re.escape(sample.label)
        with product_of(sample), pytest.raises(foothill.AclError, match=words) as refusal:
            forward_and_backward(record, sample)
        assert "FOOTHILL_NPU_LIMITS" in str(refusal.value)
    for sample in samples(record, "limited backward"):
        with product_of(sample):
            record.run(placed(record, sample))


@each_record
def test_every_limit_has_a_sample(record, monkeypatch):
    violated = set()
    monkeypatch.setattr(limits, "report_violation", lambda _, limit, *rest: violated.add(limit))
    for sample in samples(record, "limited", "limited backward"):
        for product in ("a2", "a3") if sample.product == "a2" else (sample.product,):
            with foothill.product(product):
                forward_and_backward(record, sample)
    for overload in CALLS[record.name].overloads:
        declared = {*overload.composite.limits, *overload.composite.backward_limits}
        assert not [limit.text for limit in declared - violated]


@each_that_trains
def test_a_backward_obeys_the_product_of_its_forward(record, monkeypatch):
    monkeypatch.setenv("FOOTHILL_NPU_LIMITS", "refuse")

    def result_under(product, sample):
        arguments = placed(record, sample)
        for name in arguments.keys() & set(record.gradients):
            arguments[name].requires_grad_()
        with product:
            return record.run(arguments)[0].sum()

    for sample in samples(record, "limited backward"):
        with pytest.raises(foothill.AclError, match=re.escape(sample.label)):
            result_under(foothill.product(sample.product), sample).backward()
        refused_later = result_under(product_of(sample), sample)
        with foothill.product("950"), pytest.raises(foothill.AclError, match="Atlas A2"):
            refused_later.backward()
    for sample in samples(record)[:1] + samples(record, "limited backward"):
        accepted = result_under(foothill.product("950"), sample)
        with foothill.product(sample.product):
            accepted.backward()


@each_that_trains
def test_a_second_derivative_is_right_or_refused(record):
    for sample in samples(record, "computed", "limited backward"):
        has_slope = sample.label != "ties" and "rotate" not in sample.arguments
        if has_slope and all(tensor.numel() for tensor in tensors_of(sample.arguments)):
            check_second_derivative(record, sample.in_type(torch.float32))
        if not record.has_second_derivative:
            break


def check_second_derivative(record, sample):
    """Along one direction, against the slope of the first derivative."""
    names = [name for name in record.gradients if name in sample.arguments]
    generator = torch.Generator("cpu").manual_seed(0)

    def noise(like):
        return torch.randn(like.shape, generator=generator).to(like)

    arguments = placed(record, sample)
    start = [arguments[name] for name in names]
    weights, directions = noise(record.run(arguments)[0]), list(map(noise, start))

    def first_derivatives(step):
        point = [(x + step * dx).requires_grad_() for x, dx in zip(start, directions, strict=True)]
        result, *others = record.run(arguments | dict(zip(names, point, strict=True)))
        # The square makes the result's own gradient depend on the point too.
        loss = (weights * result + result.square() / 8).sum()
        choices = [other.tolist() for other in others if not other.is_floating_point()]
        return point, torch.autograd.grad(loss, point, create_graph=True), choices

    point, gradients, _ = first_derivatives(0)
    if not record.has_second_derivative:
        with pytest.raises(foothill.AclError, match=f"{record.name}.* has no"):
            torch.autograd.grad(gradients, point, directions)
        return
    step = 2**-9
    while first_derivatives(step)[2] != first_derivatives(-step)[2]:
        directions = list(map(noise, start))  # a router chose other experts, so there is no slope
    above, below = first_derivatives(step)[1], first_derivatives(-step)[1]
    found = torch.autograd.grad(gradients, point, directions)
    for name, second, high, low in zip(names, found, above, below, strict=True):
        slope = (high - low) / (2 * step)
        assert (second - slope).norm() <= 1e-3 * slope.norm(), (sample, name)


@each_that_trains
def test_gradients_match_the_references_slopes(record):
    random = np.random.default_rng(0)
    for sample in samples(record, "computed", "limited backward"):
        if sample.label == "ties":  # where there is no slope
            continue
        gradients, grad = forward_and_backward(record, sample.in_type(torch.float32))
        arrays = {name: for_reference(value) for name, value in sample.arguments.items()}
        for name, gradient in gradients.items():
            direction, step = random.standard_normal(gradient.shape), 1e-6
            moved = [arrays[name].astype("f8") + change * direction for change in (step, -step)]
            above, below = (record.reference(**{**arrays, name: point})[0].exact for point in moved)
            terms = for_reference(gradient) * direction
            slope = np.sum(grad * (above - below)) / (2 * step)
            assert abs(terms.sum() - slope) <= 1e-5 * np.linalg.norm(terms) + 1e-7, (sample, name)


@each_that_trains
def test_half_gradients_are_the_float32_ones_rounded(record):
    usual = samples(record)[0]
    narrow, grad = forward_and_backward(record, usual)
    if record.name == "npu_fusion_attention":  # its gradient starts from its rounded output
        results = record.run(placed(record, usual))
        given = gradient_call(usual, *results[:3], dy=torch.from_numpy(grad))
        expected = RECORDS["npu_fusion_attention_grad"].expected(given.arguments)
        assert not record.faults(list(narrow.values()), expected[:3])
        return
    wide, _ = forward_and_backward(record, usual.in_type(torch.float32))
    for name, gradient in narrow.items():
        assert not record.faults([gradient], [Value(for_reference(wide[name]), "bfloat16")]), name


@each_that_trains
def test_gradients_under_torch_func_and_autocast(record):
    usual = samples(record)[0].in_type(torch.float32)
    (expected, grad), name = forward_and_backward(record, usual), record.gradients[0]
    arguments = placed(record, usual)
    with torch.autocast(DEVICE, torch.bfloat16):
        result, pull = torch.func.vjp(
            lambda x: record.run({**arguments, name: x})[0], arguments[name]
        )
        torch.testing.assert_close(pull(torch.from_numpy(grad).to(result))[0], expected[name])


@pytest.mark.parametrize(
    "record",
    [record for record in RECORDS.values() if not record.gradients],
    ids=lambda record: record.name,
)
def test_going_backward_through_any_other_call_is_refused(record):
    for overload, sample in first_of_each_overload(record):
        arguments = tree_map_only(
            torch.Tensor,
            lambda tensor: (
                tensor.requires_grad_().clone() if tensor.is_floating_point() else tensor
            ),
            placed(record, sample),
        )
        results = record.run(arguments)
        assert_right(record, sample, results)
        floats = [result for result in results if result.is_floating_point()]
        if floats and any(tensor.requires_grad for tensor in tensors_of(arguments)):
            with pytest.raises(foothill.AclError, match=f"{overload.name} has no backward"):
                floats[0].sum().backward()


def without_nans(tensor):
    return tensor.nan_to_num() if tensor.itemsize > 1 else tensor


@each_record
def test_opcheck(record):
    for overload, sample in first_of_each_overload(record):
        arguments = tree_map_only(torch.Tensor, without_nans, placed(record, sample))
        for name in set(record.gradients) & set(arguments):
            arguments[name].requires_grad_()
        checks = ["test_faketensor", "test_aot_dispatch_dynamic"]
        checks += [] if overload.also_writes else ["test_schema"]
        checks += ["test_autograd_registration"] if DEVICE == "cpu" else []
        if any(x.is_floating_point() and x.itemsize == 1 for x in tensors_of(arguments)):
            checks.remove("test_schema")  # it compares with allclose, which lacks 8-bit floats
        args = [
            arguments.pop(arg.name)
            for arg in overload.schema.arguments
            if not arg.has_default_value() and not arg.kwarg_only
        ]
        torch.library.opcheck(operator_of(overload), tuple(args), arguments, test_utils=checks)


def targets(graph_module):
    nodes = [node for node in graph_module.graph.nodes if node.op == "call_function"]
    return [node.target for node in nodes if node.target.__name__ != "getitem"]


def closed_over(record, sample):
    """The call as a function of a list of tensors, and those tensors."""
    arguments, function = placed(record, sample), CALLS[record.name].function
    names = [name for name, value in arguments.items() if tensors_of(value)]
    others = {name: value for name, value in arguments.items() if name not in names}

    def call(values):
        return function(**others, **{name: values[index] for index, name in enumerate(names)})

    return call, [arguments[name] for name in names]


@each_record
def test_make_fx_keeps_one_node(record):
    for overload, sample in first_of_each_overload(record):
        function, values = closed_over(record, sample)
        assert targets(make_fx(function)(values)) == [operator_of(overload)]
        with torch.inference_mode():
            assert targets(make_fx(function, tracing_mode="fake")(values)) == [
                operator_of(overload)
            ]


@pytest.mark.parametrize(
    "record",
    [record for record in RECORDS.values() if record.name != "get_npu_format"],
    ids=lambda record: record.name,
)
def test_dynamo_keeps_one_node(record):
    define_operators()  # as importing torch_npu does, since Dynamo cannot trace a definition
    for overload, sample in first_of_each_overload(record):
        graphs = []

        def backend(graph_module, inputs, graphs=graphs):
            graphs.append(targets(graph_module))
            return graph_module

        torch.compiler.reset()
        function, values = closed_over(record, sample)
        returned = torch.compile(function, backend=backend, fullgraph=True)(values)
        assert graphs == [[operator_of(overload).overloadpacket]]
        if returned is not None:
            assert_right(record, sample, tensors_of(returned))
