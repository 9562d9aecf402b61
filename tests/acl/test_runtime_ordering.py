"""The runtime in the random programs that the npu device is tested with too."""

import numpy as np
import ordering
import pytest
from support import thorough

from foothill import acl


class Runtime:
    def __init__(self):
        self.streams = [acl.aclrtCreateStream()[0] for _ in range(ordering.STREAMS)]
        self.events = [acl.aclrtCreateEvent()[0] for _ in range(ordering.EVENTS)]
        self.buffers = [acl.aclrtMalloc(ordering.SIZE)[0] for _ in ordering.ON_DEVICE]
        self.buffers += [acl.aclrtMallocHost(ordering.SIZE)[0] for _ in ordering.PINNED]
        for buffer in self.buffers:
            assert acl.aclrtMemset(buffer, ordering.SIZE, 0, ordering.SIZE) == 0

    def span(self, part):
        return self.buffers[part.buffer] + part.start, part.count

    def record(self, event, stream):
        assert acl.aclrtRecordEvent(self.events[event], self.streams[stream]) == 0

    def wait(self, stream, event):
        assert acl.aclrtStreamWaitEvent(self.streams[stream], self.events[event]) == 0

    def synchronize_stream(self, stream):
        assert acl.aclrtSynchronizeStream(self.streams[stream]) == 0

    def synchronize_event(self, event):
        assert acl.aclrtSynchronizeEvent(self.events[event]) == 0

    def synchronize(self):
        assert acl.aclrtSynchronizeDevice() == 0

    def fill(self, to, value, stream):
        return accepted(acl.aclrtMemsetAsync(*self.span(to), value, to.count, self.streams[stream]))

    def copy(self, to, source, stream):
        kind = (to.buffer in ordering.ON_DEVICE) + 2 * (source.buffer in ordering.ON_DEVICE)
        spans = *self.span(to), *self.span(source)
        return accepted(acl.aclrtMemcpyAsync(*spans, kind, self.streams[stream]))

    def read_on_host(self, source):
        found = np.zeros(source.count, np.uint8)
        status = acl.aclrtMemcpy(found, len(found), *self.span(source), acl.ACL_MEMCPY_HOST_TO_HOST)
        return accepted(status), found.tolist()


def accepted(status):
    assert status == 0 or "not been synchronised" in acl.aclGetRecentErrMsg()
    return status == 0


@pytest.mark.parametrize("seed", range(thorough(200, 10)))
def test_exactly_the_races_are_refused(seed):
    assert acl.aclInit(None) == 0
    try:
        assert all(ordering.check_random_program(Runtime(), seed))
    finally:
        assert acl.aclFinalize() == 0
