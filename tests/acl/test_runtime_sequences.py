"""Random sequences of runtime calls, beside a model in which all work is done at once.

The runtime refuses what could race. So whatever it accepts must leave the model's bytes.
"""

from dataclasses import dataclass

import numpy as np
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, rule
from support import F32, thorough

import foothill
from foothill import acl

BLOCK, MATRIX, RESULT = 256, 64, 16
slots = st.integers(0, 2)
streams = st.none() | st.integers(0, 1)
offsets = st.sampled_from([0, 0, 64, 128, 192, 240])
counts = st.sampled_from([16, 16, 64, 256])


@dataclass
class Place:
    address: int
    model: np.ndarray | None  # None if the bytes are not all in a live block


class Runtime(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        assert acl.aclInit(None) == 0
        self.workspace = acl.aclrtMalloc(4096)[0]
        self.blocks, self.models, self.streams, self.destroyed = {}, {}, {}, set()
        self.busy = set()  # streams whose work has not been synchronised
        self.events = [acl.aclrtCreateEvent()[0] for _ in range(3)]
        for slot in range(3):
            self.allocate(slot)
            self.create_stream(slot)

    def teardown(self):
        assert acl.aclrtSynchronizeDevice() == 0
        self.busy.clear()
        for slot in self.blocks:
            self.read(slot, 0, BLOCK)
        assert acl.aclFinalize() == 0

    def place(self, slot, offset, count):
        model = self.models.get(slot)
        fits = model is not None and offset + count <= BLOCK
        return Place(self.blocks[slot] + offset, model[offset : offset + count] if fits else None)

    def stream(self, slot):
        return None if slot is None else self.streams[slot]

    def was_accepted(self, status, is_valid, stream=None, may_race=False):
        handle = self.stream(stream)
        if not is_valid or handle in self.destroyed:
            assert status != 0
        elif not (may_race and self.busy - {handle}):
            assert status == 0, acl.aclGetRecentErrMsg()
        if status != 0:
            assert status in (100000, 161002)
            assert acl.aclGetRecentErrMsg()
        elif may_race and handle:
            self.busy.add(handle)
        return status == 0

    @rule(slot=slots)
    def allocate(self, slot):
        self.blocks[slot], status = acl.aclrtMalloc(BLOCK)
        self.models[slot] = np.full(BLOCK, 0xFF, np.uint8)
        assert status == 0

    @rule(slot=slots)
    def free(self, slot):
        self.was_accepted(acl.aclrtFree(self.blocks[slot]), self.models.pop(slot, None) is not None)

    @rule(slot=slots)
    def create_stream(self, slot):
        self.streams[slot], status = acl.aclrtCreateStream()
        assert status == 0

    @rule(stream=slots, destroys=st.sampled_from([False, False, False, True]))
    def synchronize(self, stream, destroys):
        handle = self.stream(stream)
        call = acl.aclrtDestroyStream if destroys else acl.aclrtSynchronizeStream
        self.was_accepted(call(handle), True, stream)
        self.busy.discard(handle)
        self.destroyed |= {handle} if destroys else set()

    @rule(stream=streams, event=slots)
    def record(self, stream, event):
        self.was_accepted(
            acl.aclrtRecordEvent(self.events[event], self.stream(stream)), True, stream
        )

    @rule(stream=streams, event=slots)
    def wait(self, stream, event):
        status = acl.aclrtStreamWaitEvent(self.stream(stream), self.events[event])
        self.was_accepted(status, True, stream)

    @rule(event=slots)
    def synchronize_event(self, event):
        assert acl.aclrtSynchronizeEvent(self.events[event]) == 0

    @rule(slot=slots, offset=offsets, count=counts, seed=st.integers(0, 9), stream=streams)
    def upload(self, slot, offset, count, seed, stream):
        to, values = self.place(slot, offset, count), np.arange(seed, seed + count // 4, dtype=F32)
        kind = acl.ACL_MEMCPY_HOST_TO_DEVICE
        status = acl.aclrtMemcpyAsync(to.address, count, values, count, kind, self.stream(stream))
        if self.was_accepted(status, to.model is not None, stream, may_race=True):
            to.model[:] = values.view(np.uint8)

    @rule(slot=slots, offset=offsets, count=counts, stream=streams)
    def clear(self, slot, offset, count, stream):
        to = self.place(slot, offset, count)
        status = acl.aclrtMemsetAsync(to.address, count, 0, count, self.stream(stream))
        if self.was_accepted(status, to.model is not None, stream, may_race=True):
            to.model[:] = 0

    @rule(pair=st.permutations(range(3)), offset=offsets, count=counts, stream=streams)
    def copy(self, pair, offset, count, stream):
        source, to = self.place(pair[0], 0, count), self.place(pair[1], offset, count)
        kind, handle = acl.ACL_MEMCPY_DEVICE_TO_DEVICE, self.stream(stream)
        status = acl.aclrtMemcpyAsync(to.address, count, source.address, count, kind, handle)
        is_valid = source.model is not None and to.model is not None
        if self.was_accepted(status, is_valid, stream, may_race=True):
            to.model[:] = source.model

    @rule(pair=st.tuples(slots, slots), offset=offsets, stream=streams)
    def compute(self, pair, offset, stream):
        source, to = self.place(pair[0], 0, MATRIX), self.place(pair[1], offset, RESULT)
        matrix, result = (
            acl.aclCreateTensor(shape, acl.ACL_FLOAT, None, 0, acl.ACL_FORMAT_ND, shape, address)
            for shape, address in [((1, 1, 4, 4), source.address), ((1, 1, 4), to.address)]
        )
        size, executor, status = acl.aclnnExpSegsumBackwardGetWorkspaceSize(matrix, matrix, result)
        assert acl.aclDestroyTensor(matrix) == acl.aclDestroyTensor(result) == 0
        status = status or acl.aclnnExpSegsumBackward(
            self.workspace, size, executor, self.stream(stream)
        )
        overlaps = pair[0] == pair[1] and offset < MATRIX
        is_valid = source.model is not None and to.model is not None and not overlaps
        if self.was_accepted(status, is_valid, stream, may_race=True):
            # The kernel's values have their own tests. Here it is when they are computed.
            values = source.model.view(F32).reshape(4, 4)
            to.model[:] = foothill.exp_segsum_backward(values, values).view(np.uint8)

    @rule(slot=slots, offset=offsets, count=counts)
    def read(self, slot, offset, count):
        source, host = self.place(slot, offset, count), np.full(count, 0xA5, np.uint8)
        status = acl.aclrtMemcpy(host, count, source.address, count, acl.ACL_MEMCPY_DEVICE_TO_HOST)
        accepted = self.was_accepted(status, source.model is not None, may_race=True)
        np.testing.assert_array_equal(host, source.model if accepted else 0xA5)


TestRuntime = Runtime.TestCase
TestRuntime.settings = settings(max_examples=thorough(1000, 40), stateful_step_count=60)
