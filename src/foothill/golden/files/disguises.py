"""Any bytes can be read as a raw dump. These are the files whose bytes show another format."""

import codecs
import io
import pickle
import pickletools
import re

_SAMPLE_BYTES = 2**16

_SAVE_AGAIN = "save its array as a .npy file"
_UNPACK = "unpack it first"
_MATLAB = f"it is a MATLAB file; {_SAVE_AGAIN}"
_PICKLE = f"it is a pickle, which foothill never loads; {_SAVE_AGAIN}"

# Each format's signature. Fewer than one in a hundred million raw dumps start with one by chance.
_SIGNATURES = {
    rb"\x93NUMPY[\x01-\x03]\0": "it starts with NumPy's magic; rename it to end in .npy",
    rb"PK\x03\x04": "it is a zip archive, as NumPy and PyTorch write; "
    "rename it to end in .npz or .pt",
    re.escape(pickle.dumps(0x1950A86A20F9469CFC6C, protocol=2)): "it starts with PyTorch's magic; "
    "rename it to end in .pt",
    rb'.{4}\0{4}\{\s*"[^"]*"\s*:\s*[{n]': "it starts with a safetensors header; "
    "rename it to end in .safetensors",
    rb"\x80[\x04\x05]\x95.{4}\0{4}|\x80[\x02\x03].{0,200}c(numpy|torch|joblib)[\w.]*\n": _PICKLE,
    rb"MATLAB \d\.\d MAT-file": _MATLAB,
    # MATLAB's version 4: a type, two sizes, no imaginary part, a name's length and the name.
    rb"[\0\x0a\x14\x1e\x28\x32]\0{3}([^\0].{2}\0|\0[^\0].\0){2}\0{4}"
    rb"[\x02-\x40]\0{3}[A-Za-z]\w*\0": _MATLAB,
    rb"\x89HDF\r\n": f"it is an HDF5 file; {_SAVE_AGAIN}",
    rb"CDF[\x01\x02\x05]": f"it is a NetCDF file; {_SAVE_AGAIN}",
    rb"PAR1|ARROW1": f"it is a Parquet or Arrow file; {_SAVE_AGAIN}",
    rb"GGUF": f"it is a GGUF file; {_SAVE_AGAIN}",
    rb"\x89PNG": "it is a PNG picture",
    rb"\x1f\x8b\x08[\0-\x1f]": f"it is compressed with gzip; {_UNPACK}",
    rb"BZh[1-9]1AY&SY": f"it is compressed with bzip2; {_UNPACK}",
    rb"\xfd7zXZ\0": f"it is compressed with xz; {_UNPACK}",
    rb"\x28\xb5\x2f\xfd": f"it is compressed with Zstandard; {_UNPACK}",
    rb"\x04\x22\x4d\x18": f"it is compressed with LZ4; {_UNPACK}",
    rb".{257}ustar": f"it is a tar archive; {_UNPACK}",
}

_LONGEST_NUMBER = 32  # in characters
# Codes that lie among the digits' spell numbers by chance, but also words such as 3:/5, which are
# neither numbers, dates nor times.
_GARBLED = re.compile(r"(?!\d+([-:/]\d\d){2}(\.\d+)?$)[\W\d]*\d[\W\d]+\d[\W\d]*")
_CONTROL_BYTE = re.compile(rb"[\0-\x08\x0e-\x1b]")
_NUMBER = re.compile(
    r"[-+]?((\d{1,40}(\.\d*)?|\.\d+)([ed][-+]?\d+)?f?|0x[\da-f]+|nan|inf)", re.IGNORECASE
)


def _encoding(sample: bytes) -> str | None:
    """How the bytes would be encoded if they were text. Nearly every dump gives None."""
    if sample[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE):  # as PowerShell writes
        return "utf-16"
    if not any(sample[1::2]) and not _CONTROL_BYTE.search(sample[::2]) and len(sample) % 2 == 0:
        return "utf-16-le"
    # Round 16-bit floats have a low byte of 0 too, so this also takes a newline or a point.
    if not any(sample[::2]) and not _CONTROL_BYTE.search(sample[1::2]):
        return "utf-16-be" if re.search(rb"[\n.]", sample) else None
    return None if _CONTROL_BYTE.search(sample) else "utf-8-sig"


def _is_text(data: memoryview) -> bool:
    """Printable characters alone are no proof, since small codes and some floats are printable.

    Text also ends its last line, or else has numbers for words. Bytes that repeat as a constant's
    do must be nothing but numbers and what separates them.
    """
    sample = bytes(data[:_SAMPLE_BYTES])
    if not (encoding := _encoding(sample)):
        return False
    text = str(sample, encoding, "replace")
    words = re.findall(r"""[^\s,;"'()\[\]{}]+""", text)
    # A heading in another encoding leaves a few characters that cannot be decoded.
    if not (words and "".join(words).isprintable()) or text.count("\ufffd") > len(text) / 10:
        return False
    ends_a_line = bytes(data[-2:]).rstrip(b"\0" * ("16" in encoding)).endswith(b"\n")
    others = [word for word in words if not _NUMBER.fullmatch(word)]
    numbers = len(words) - len(others)
    for size in (2, 4, 8):
        if len(sample) > size and sample == sample[:size] * (len(sample) // size):
            return not others and (ends_a_line or (size > 2 and numbers > 1))
    if ends_a_line:
        return True
    if len(text) < 4 or text.isdigit():
        return False
    if len(text) < 16 or len(words) == 1:
        return not others and len(text) <= _LONGEST_NUMBER
    garbled = sum(bool(_GARBLED.fullmatch(word[:_LONGEST_NUMBER])) for word in others)
    return numbers - 8 * garbled >= max(len(words) / 3, 2)


def _is_a_pickle(data: memoryview) -> bool:
    """The older protocols have no signature. Their opcodes are parsed, and none is run."""
    if bytes(data[-1:]) != pickle.STOP or data[0] not in b"\x80c(]}":
        return False
    stream = io.BytesIO(data)
    try:
        return sum(1 for _ in pickletools.genops(stream)) > 3 and stream.tell() == len(data)
    except ValueError:
        return False


def why_not_a_dump(data: memoryview) -> str | None:
    """Why the bytes are not a raw dump, if they are not. The file's name is ignored."""
    for signature, cause in _SIGNATURES.items():
        if re.match(signature, data[:_SAMPLE_BYTES], re.DOTALL):
            return cause
    if _is_a_pickle(data):
        return _PICKLE
    if _is_text(data):
        return f"it holds numbers as text; read them with numpy.loadtxt, and {_SAVE_AGAIN}"
    return None
