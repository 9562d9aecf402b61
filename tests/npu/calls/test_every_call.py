"""What holds for every torch_npu call, over its record's samples.

Under `foothill npu` the same tests run on npu tensors; device/test_programs.py starts them there.
"""

import functools
import re

import numpy as np
import pytest
import torch
from foothill.npu.calls.declaration import device_is_on
from foothill.npu.calls.released_operators import ReleasedCall
from records import RECORDS
from records.attention import gradient_call
from records.record import for_reference
from records.references.values import Value
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils._pytree import tree_leaves, tree_map_only

import foothill
from foothill.npu import calls, limits

DEVICE = "npu" if device_is_on() else "cpu"

each_record = pytest.mark.parametrize("record", RECORDS.values(), ids=RECORDS)
each_that_trains = pytest.mark.parametrize(
    "record", [each for each in RECORDS.values() if each.gradients], ids=lambda each: each.name
)


@pytest.fixture(autouse=True)
def limits_off(monkeypatch):
    monkeypatch.setenv("FOOTHILL_NPU_LIMITS", "off")


all_samples = functools.cache(lambda record: record.samples())


def samples(record, *fates):
    fates = fates or ("computed", "limited", "limited backward")
    return [each for each in all_samples(record) if each.fate in fates]


def is_released_on_host(record):
    """Then it keeps what it was released with: no new limits, and its gradients."""
    return DEVICE == "cpu" and isinstance(calls.CALLS[record.name], ReleasedCall)


def placed(record, sample, device=DEVICE, arrange=None):
    """Copies of the arguments, with the same strides unless `arrange` gives others."""

    def copy(device, tensor):
        if arrange and tensor.numel() < 2**20:
            return arrange(tensor.to(device, copy=True))
        if 0 in tensor.stride():
            return tensor.to(device, copy=True)
        options = {"dtype": tensor.dtype, "device": device}
        return torch.empty_strided(tensor.shape, tensor.stride(), **options).copy_(tensor)

    on_host = calls.CALLS[record.name].on_host
    return {
        name: tree_map_only(
            torch.Tensor, functools.partial(copy, "cpu" if name in on_host else device), value
        )
        for name, value in sample.arguments.items()
    }


def tensors_of(arguments):
    return [each for each in tree_leaves(arguments) if isinstance(each, torch.Tensor)]


def assert_right(record, sample, results):
    assert not record.faults(results, record.expected(sample.arguments)), sample.label


def assert_unchanged(arguments, sample, but=()):
    for name in arguments.keys() - set(but):
        for now, before in zip(
            *map(tensors_of, (arguments[name], sample.arguments[name])), strict=True
        ):
            assert torch.equal(now.cpu().nan_to_num(7), before.nan_to_num(7)), name


def overload_of(record, sample):
    """The overload that the sample is for."""
    overloads = calls.registered()[record.name].overloads
    if isinstance(sample.arguments.get("group_list"), list):
        return overloads[-1]
    return next(call for call in overloads if sample.arguments.keys() <= set(call.names))


def first_of_each_overload(record):
    return {overload_of(record, each): each for each in samples(record)[::-1]}.items()


def operator_of(call):
    packet = getattr(getattr(torch.ops, call.namespace), call.name)
    return getattr(packet, call.schema.overload_name or "default")


def test_every_call_has_a_record():
    assert sorted(RECORDS) == sorted(calls.NAMES)


@each_record
def test_values(record):
    for sample in samples(record):
        arguments = placed(record, sample)
        results = record.run(arguments)
        assert_right(record, sample, results)
        assert all(each.device.type == DEVICE for each in results)
        assert_unchanged(arguments, sample, but=overload_of(record, sample).written)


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
        real, meta = (record.run(placed(record, sample, each)) for each in (DEVICE, "meta"))
        assert all(each.is_meta for each in meta)
        assert [(e.shape, e.dtype) for e in meta] == [(e.shape, e.dtype) for e in real], sample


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
    call = overload_of(record, usual := samples(record)[0])
    for name in call.required:
        with pytest.raises(foothill.AclError, match=f"{name} is missing") as refusal:
            record.run({**placed(record, usual), name: None})
        assert refusal.value.code == 161001
        with pytest.raises(foothill.AclError, match=name):
            record.run({**placed(record, usual), name: "a string"})
        if DEVICE == "npu":
            wrong = usual.arguments[name].to("npu" if name in call.on_host else "cpu")
            with pytest.raises(foothill.AclError, match=f"{name} is on"):
                record.run({**placed(record, usual), name: wrong})


@each_record
def test_an_argument_that_is_not_implemented_is_refused_by_name(record):
    one = torch.ones(1, device=DEVICE)
    examples = {"Tensor": one, "List[Tensor]": [one], "List[int]": [1], "bool": True}
    for call, sample in first_of_each_overload(record):
        for each in call.schema.arguments:
            if each.name in call.unimplemented:
                value = examples.get(re.sub(r"Optional\[(.*)\]", r"\1", str(each.type)), 1)
                with pytest.raises(foothill.AclError, match=f"{each.name} is not implemented"):
                    record.run({**placed(record, sample), each.name: value})


def forward_and_backward(record, sample):
    arguments = placed(record, sample)
    names = [name for name in record.gradients if name in arguments and "rotate" not in arguments]
    sources = [arguments[name].requires_grad_() for name in names]
    result = record.run(arguments)[0] if names else record.run(arguments)
    if not names:
        return {}, None
    grad = torch.randn(result.shape, generator=torch.Generator("cpu").manual_seed(0)).bfloat16()
    gradients = torch.autograd.grad(result, sources, grad.to(result))
    return dict(zip(names, gradients, strict=True)), for_reference(grad.double())


def product_of(sample):
    """npu tensors obey a2 unasked, and host tensors only when it is chosen."""
    return foothill.product(None if (DEVICE, sample.product) == ("npu", "a2") else sample.product)


@each_record
def test_limits(record, monkeypatch):
    monkeypatch.setenv("FOOTHILL_NPU_LIMITS", "refuse")
    for sample in samples(record, "computed"):
        with product_of(sample):
            forward_and_backward(record, sample)
    if is_released_on_host(record):
        return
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
    met = set()
    monkeypatch.setattr(limits, "meet", lambda limit, *_, **__: met.add(limit))
    for sample in samples(record, "limited", "limited backward"):
        with foothill.product("a3" if sample.product == "a2" else sample.product):
            forward_and_backward(record, sample)
    declared = {each for each in limits.ALL if each.subject == record.name}
    unmet = {each.text for each in declared - met}
    assert {each.subject for each in met} & RECORDS.keys() <= {record.name, f"{record.name}_grad"}
    assert not unmet or is_released_on_host(record)


@each_that_trains
def test_gradients_match_the_references_slopes(record):
    random = np.random.default_rng(0)
    for sample in samples(record, "computed", "limited backward"):
        if sample.label == "ties":  # where there is no slope
            continue
        gradients, grad = forward_and_backward(record, sample.in_type(torch.float32))
        arrays = {name: for_reference(each) for name, each in sample.arguments.items()}
        for name, gradient in gradients.items():
            direction, step = random.standard_normal(gradient.shape), 1e-6
            moved = [arrays[name].astype("f8") + e * direction for e in (step, -step)]
            above, below = (record.reference(**{**arrays, name: e})[0].exact for e in moved)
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
    "record", [e for e in RECORDS.values() if not e.gradients], ids=lambda e: e.name
)
def test_going_backward_through_any_other_call_is_refused(record):
    for call, sample in first_of_each_overload(record):
        arguments = tree_map_only(
            torch.Tensor,
            lambda each: each.requires_grad_().clone() if each.is_floating_point() else each,
            placed(record, sample),
        )
        results = record.run(arguments)
        assert_right(record, sample, results)
        floats = [each for each in results if each.is_floating_point()]
        if floats and any(each.requires_grad for each in tensors_of(arguments)):
            if is_released_on_host(record):
                floats[0].sum().backward()
                continue
            with pytest.raises(foothill.AclError, match=f"{call.name} has no backward"):
                floats[0].sum().backward()


@each_record
def test_opcheck(record):
    for call, sample in first_of_each_overload(record):
        arguments = tree_map_only(torch.Tensor, torch.nan_to_num, placed(record, sample))
        for name in set(record.gradients) & set(arguments):
            arguments[name].requires_grad_()
        checks = ["test_schema", "test_faketensor", "test_aot_dispatch_dynamic"]
        checks += ["test_autograd_registration"] if DEVICE == "cpu" else []
        args = [
            arguments.pop(e.name)
            for e in call.schema.arguments
            if not e.has_default_value() and not e.kwarg_only
        ]
        torch.library.opcheck(operator_of(call), tuple(args), arguments, test_utils=checks)


def targets(graph_module):
    nodes = [each for each in graph_module.graph.nodes if each.op == "call_function"]
    return [each.target for each in nodes if each.target.__name__ != "getitem"]


def closed_over(record, sample):
    """The call as a function of a list of tensors, and those tensors."""
    arguments, function = placed(record, sample), calls.registered()[record.name].function
    names = [name for name, each in arguments.items() if tensors_of(each)]
    others = {name: each for name, each in arguments.items() if name not in names}

    def call(values):
        return function(**others, **{name: values[index] for index, name in enumerate(names)})

    return call, [arguments[name] for name in names]


@each_record
def test_make_fx_keeps_one_node(record):
    for call, sample in first_of_each_overload(record):
        function, values = closed_over(record, sample)
        assert targets(make_fx(function)(values)) == [operator_of(call)]
        with torch.inference_mode():
            assert targets(make_fx(function, tracing_mode="fake")(values)) == [operator_of(call)]


@pytest.mark.parametrize(
    "record", [e for e in RECORDS.values() if e.name != "get_npu_format"], ids=lambda e: e.name
)
def test_dynamo_keeps_one_node(record):
    for call, sample in first_of_each_overload(record):
        graphs = []

        def backend(graph_module, inputs, graphs=graphs):
            graphs.append(targets(graph_module))
            return graph_module

        torch.compiler.reset()
        function, values = closed_over(record, sample)
        returned = torch.compile(function, backend=backend, fullgraph=True)(values)
        assert graphs == [[operator_of(call).overloadpacket]]
        if returned is not None:
            assert_right(record, sample, tensors_of(returned))
