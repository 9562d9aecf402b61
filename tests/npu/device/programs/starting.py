"""Which calls start the device, and what a forked child may do afterwards."""

import os
import traceback

import pytest
import torch

npu = torch.npu


def in_a_child(check):
    if not (child := os.fork()):
        try:
            check()
        except BaseException:
            traceback.print_exc()
            os._exit(1)
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0


def ones():
    return torch.ones(2, device="npu")


def starts(call):
    def is_refused():
        assert npu._is_in_bad_fork()
        assert (npu.is_initialized(), npu.is_available()) == (False, True)
        torch.manual_seed(0)
        for use in (call, ones):
            with pytest.raises(RuntimeError, match=r"(?s)forked child.*starting\.py.*spawn"):
                use()
        os.environ["FOOTHILL_NPU_LIMITS"] = "off"
        assert ones().sum() == 2
        assert npu.is_initialized()

    call()
    assert npu.is_initialized()
    in_a_child(is_refused)


def does_not_start(call):
    call()
    assert not npu.is_initialized()
    in_a_child(ones)


for name in """
    init current_device synchronize current_stream default_stream get_device_properties mem_get_info
    get_soc_version is_bf16_supported get_rng_state initial_seed ipc_collect
""".split():  # noqa: SIM905
    in_a_child(lambda name=name: starts(getattr(npu, name)))
for call in (ones, lambda: npu.set_device(1)):
    in_a_child(lambda call=call: starts(call))
for call in (
    *(npu.is_available, npu.device_count, npu.get_device_name, npu.empty_cache),
    *(lambda: npu.manual_seed(1), lambda: torch.manual_seed(1), npu.is_current_stream_capturing),
):
    in_a_child(lambda call=call: does_not_start(call))


def calls_wait_for_the_start():
    calls = []
    npu._lazy_call(lambda: calls.append(ones().tolist()))
    assert not calls
    ones()
    npu._lazy_call(lambda: calls.append("at once"))
    assert calls == [[1, 1], "at once"]


in_a_child(calls_wait_for_the_start)


def identity_of(index, visible):
    """The uuid that a new process finds for a device."""
    reading, writing = os.pipe()

    def report():
        os.environ["ASCEND_RT_VISIBLE_DEVICES"] = visible
        os.write(writing, npu.get_device_properties(index).uuid.bytes)

    in_a_child(report)
    return os.read(reading, 16)


assert identity_of(0, "3") == identity_of(1, "2,3") != identity_of(0, "2,3")
