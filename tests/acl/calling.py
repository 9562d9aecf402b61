"""Calls an aclnn operator from Python, with arrays or with descriptors of device memory."""

import numpy as np

from foothill import acl
from foothill.acl.datatypes import DTYPES

TYPE_CODES = {name: code for code, name in DTYPES.items()}


def first_phase(name, arguments):
    return getattr(acl, f"{name}GetWorkspaceSize")(**arguments)


def prepared(name, arguments):
    """The executor of a composite, which asks for no workspace."""
    size, executor, status = first_phase(name, arguments)
    assert (size, status) == (0, 0), acl.aclGetRecentErrMsg()
    return executor


def launch(name, executor, stream=None):
    return getattr(acl, name)(None, 0, executor, stream)


def call(name, arguments):
    """Both phases, on the default stream. Returns the status."""
    size, executor, status = first_phase(name, arguments)
    return status or getattr(acl, name)(bytearray(size) or None, size, executor, None)


def run(name, **arguments):
    assert call(name, arguments) == 0, acl.aclGetRecentErrMsg()


def assert_refused(status, *words, code=161002):
    message = acl.aclGetRecentErrMsg()
    assert status == code, message
    for word in words:
        assert word in message


def upload(array):
    """Returns a descriptor and its address, which is None for an empty array."""
    address, size = None, array.nbytes
    if size:
        address = acl.aclrtMalloc(size)[0]
        assert acl.aclrtMemcpy(address, size, array.tobytes(), size, 1) == 0
    code = TYPE_CODES[array.dtype.name]
    return acl.aclCreateTensor(
        array.shape, code, None, 0, acl.ACL_FORMAT_ND, None, address
    ), address


def download(address, array):
    """Into `array`. Returns the status."""
    bits = array.reshape(-1).view(np.uint8)
    return acl.aclrtMemcpy(bits, bits.size, address, bits.size, acl.ACL_MEMCPY_DEVICE_TO_HOST)
