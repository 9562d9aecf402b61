import threading

import pytest

from foothill import acl
from foothill.acl.runtime import handles, queues


@pytest.fixture
def stream():
    assert acl.aclInit(None) == 0
    yield acl.aclrtCreateStream()[0]
    assert acl.aclFinalize() == 0


@pytest.fixture
def gate(stream):
    """The stream does nothing until this is set."""
    opened = threading.Event()
    handles.find("stream", stream, queues.Stream).submit("gate", opened.wait)
    yield opened
    opened.set()
