""".npy and .npz. NumPy's own loader would allocate whatever a header claims."""

import functools
import io
import math
import zipfile
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from foothill.core import dtypes
from foothill.golden import spelling, stored
from foothill.golden.files import safely
from foothill.golden.files.archive import Archive, with_record
from foothill.golden.stored import Stored, Tensors

# The record is the archive's comment, so that np.load sees only the tensors.
_MARK = b"foothill "

# A comment holds 64 kB. A leeway of more bytes than this goes in a member of its own, which the
# archive's directory leaves out. The record then gives its offset and its length.
_LONGEST_IN_A_COMMENT = 2**13

# np.save writes this for ml_dtypes' E5M2, and then cannot read it.
_E5M2, _BYTE = b"'<f1'", b"'|u1'"

_CHUNK = 2**24


def _read_array(file: IO[bytes], length: int, origin: str) -> Stored:
    is_first_version = npy.read_magic(file) == (1, 0)
    count = file.read(2 if is_first_version else 4)
    header = file.read(min(int.from_bytes(count, "little"), 2**16))
    parse = npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0
    shape, is_fortran, dtype = parse(io.BytesIO(count + header.replace(_E5M2, _BYTE)))
    if dtype.hasobject:
        raise ValueError("it holds pickled objects, which foothill never loads")
    needed, held = math.prod(shape) * dtype.itemsize, length - file.tell()
    if needed != held:
        claim = f"{spelling.shape_text(shape)} {dtype.name}"
        raise ValueError(f"a header says {claim}, which takes {needed} bytes, and {held} follow")
    data = np.empty(needed, np.uint8)
    for first in range(0, needed, _CHUNK):
        piece = data[first : first + _CHUNK]
        if len(chunk := file.read(piece.size)) < piece.size:
            raise ValueError("it ends early")
        piece[:] = np.frombuffer(chunk, np.uint8)
    array = np.ndarray(shape, dtype, data, order="F" if is_fortran else "C")
    tensor = stored.of_array(array, origin)
    if _E5M2 in header:
        return tensor.typed(dtypes.E5M2)
    return Stored(tensor.array, None, origin) if dtype.kind == "V" and not dtype.names else tensor


def read_npy(path: Path) -> Stored:
    with path.open("rb") as file:
        return _read_array(file, path.stat().st_size, str(path))


def read_npz(path: Path) -> Archive:
    zipped = zipfile.ZipFile(path)  # it closes with the last reader that refers to it

    def read_member(member: zipfile.ZipInfo) -> Stored:
        with safely.reading(f"{member.filename} in {path}"), zipped.open(member) as file:
            return _read_array(file, member.file_size, str(path))

    def fetch(held: Any) -> bytes:
        if isinstance(held, str):
            return stored.from_base64(held)
        offset, length = held
        return np.fromfile(
            path, np.uint8, min(length, path.stat().st_size), offset=offset
        ).tobytes()

    readers = {
        member.filename.removesuffix(".npy"): functools.partial(read_member, member)
        for member in zipped.infolist()
        if not (member.filename.endswith("/") or safely.is_metadata(member.filename))
    }
    record = zipped.comment.removeprefix(_MARK) if zipped.comment.startswith(_MARK) else None
    return with_record(path, readers, record, f"the record in {path}", fetch)


def write_npz(path: Path, tensors: Tensors) -> None:
    with path.open("wb") as whole, zipfile.ZipFile(whole, "w") as archive:

        def attach(leeway: bytes) -> Any:
            if len(leeway) <= _LONGEST_IN_A_COMMENT:
                return stored.in_base64(leeway)
            archive.writestr(zipfile.ZipInfo(f"leeway at {whole.tell()}"), leeway)
            archive.filelist.pop()
            return [whole.tell() - len(leeway), len(leeway)]

        for name, tensor in tensors.items():
            is_foreign = tensor.dtype in stored.FOREIGN_TYPES
            array = tensor.array.view(f"u{tensor.array.itemsize}") if is_foreign else tensor.array
            # With no date, the same tensors give the same file.
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as file:
                npy.write_array(file, array, allow_pickle=False)
        archive.comment = _MARK + stored.record(tensors, attach=attach).encode()
