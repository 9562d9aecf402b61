"""Calls that write what their schemas do not mark. The device's own checks are in on_device/."""

import pytest
import torch
from records import RECORDS
from records.running import placed, samples
from support import compiled
from torch.fx.experimental.proxy_tensor import make_fx

import foothill
from foothill.npu.calls.table import CALLS

WRITTEN = {
    "npu_apply_rotary_pos_emb": ("query", "key"),
    "npu_kv_rmsnorm_rope_cache": ("k_cache", "ckv_cache"),
}


class Case:
    """A call's usual sample, with the tensors that it writes as parameters."""

    def __init__(self, name):
        CALLS[name].packet()  # Dynamo cannot trace the operator's definition
        self.name, self.record = name, RECORDS[name]
        self.sample = samples(self.record)[0]
        self.others = placed(self.record, self.sample)
        self.written = [self.others.pop(key) for key in WRITTEN[name]]
        self.function, (self.first, self.second) = CALLS[name].function, WRITTEN[name]

    def call(self, first, second):
        return self.function(**self.others, **{self.first: first, self.second: second})

    def assert_right(self, results):
        expected = self.record.expected(self.sample.arguments)
        assert not self.record.faults(results, expected[: max(len(results), 2)])


@pytest.fixture(params=WRITTEN)
def case(request):
    return Case(request.param)


def test_the_schema_marks_nothing(case):
    schema = CALLS[case.name].packet().default._schema
    assert not schema.is_mutable
    assert not any(part.alias_info for part in (*schema.arguments, *schema.returns))


@pytest.mark.parametrize("mode", [torch.enable_grad, torch.inference_mode])
def test_it_returns_the_tensors_themselves(case, mode):
    with mode():
        first, second, *_ = case.call(*case.written)
    assert first is case.written[0]
    assert second is case.written[1]


@pytest.mark.parametrize("which", [0, 1])
def test_autograd_notices_that_a_saved_tensor_is_written(case, which):
    product = (torch.ones(1, requires_grad=True) * case.written[which]).sum()
    case.call(*case.written)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        product.backward()


def test_no_result_has_a_gradient(case):
    case.others["cos"].requires_grad_()
    for result in case.call(*case.written):
        with pytest.raises(foothill.AclError, match=f"{case.name} has no backward"):
            result.sum().backward()


def test_a_leaf_that_needs_a_gradient_is_not_written(case):
    with pytest.raises(foothill.AclError, match=f"{case.second} requires a gradient"):
        case.call(case.written[0], case.written[1].requires_grad_())


def functionalized(function, inputs):
    return torch.func.functionalize(function)


def through_make_fx(function, inputs):
    graph = make_fx(function)(*[x.clone() for x in inputs])
    graph.graph.eliminate_dead_code()
    graph.recompile()
    return graph


def pruning_backend(graph, _inputs):
    graph.graph.eliminate_dead_code()
    graph.recompile()
    return graph


def compiled_by(backend):
    return lambda function, _inputs: compiled(function, backend, fullgraph=True)


TRACERS = {
    "make_fx": through_make_fx,
    "functionalize": functionalized,
    "dynamo": compiled_by(pruning_backend),
    "aot_eager": compiled_by("aot_eager"),
    "inductor": compiled_by("inductor"),
}
each_tracer = pytest.mark.parametrize("trace", TRACERS.values(), ids=TRACERS)


@each_tracer
def test_the_writes_happen_although_the_results_are_unused(case, trace):
    def function(first, second):
        case.call(first, second)

    trace(function, case.written)(*case.written)
    case.assert_right(case.written)


@each_tracer
def test_reads_keep_their_order_around_the_writes(case, trace):
    def function(first, second):
        before = first.neg()
        results = case.call(first, second)
        return before, first.neg(), results

    original = case.written[0].clone()
    before, after, results = trace(function, case.written)(*case.written)
    case.assert_right(results)
    case.assert_right(case.written)
    assert torch.equal(before, -original)
    assert torch.equal(after, -case.written[0])


@each_tracer
def test_a_write_to_two_views_reaches_their_base(case, trace):
    shapes, sizes = [x.shape for x in case.written], [x.numel() for x in case.written]

    def parts(whole):
        return whole[: sizes[0]].view(shapes[0]), whole[sizes[0] :].view(shapes[1])

    def function(whole):
        case.call(*parts(whole))

    whole = torch.cat([x.flatten() for x in case.written])
    trace(function, [whole])(whole)
    case.assert_right(parts(whole))


def test_inductor_copies_no_cache():
    case = Case("npu_kv_rmsnorm_rope_cache")
    function = compiled(lambda *caches: case.call(*caches)[2], "inductor", fullgraph=True)
    seen, overload = [], CALLS[case.name].overloads[0]
    compute = overload.composite.compute

    def watched(arguments, expected):
        seen.append([arguments[name].data_ptr() for name in WRITTEN[case.name]])
        return compute(arguments, expected)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(overload.composite, "compute", watched)
        function(*case.written)
    assert seen == [[cache.data_ptr() for cache in case.written]]
