"""Any bytes can be read as a raw dump. These are the files that plainly are something else."""

import codecs
import pickle
import re
import zipfile
from pathlib import Path

_SAMPLE_BYTES = 2**16
_TEXT_SUFFIXES = ".txt", ".csv", ".tsv"

_NUMBER = re.compile(r"[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|nan|inf)", re.IGNORECASE)
_NPY_START = re.compile(rb"\x93NUMPY[\x01-\x03]\0.{2,4}\{", re.DOTALL)
_SAFETENSORS_START = re.compile(rb'.{4}\0{4}\{\s*"[^"]*"\s*:\s*\{', re.DOTALL)
_OLD_PYTORCH_START = pickle.dumps(0x1950A86A20F9469CFC6C, protocol=2)


def _is_table_of_numbers(sample: bytes) -> bool:
    """Text, of which at least a third of the words are numbers. The rest are headings or labels."""
    is_wide = sample.startswith(codecs.BOM_UTF16_LE)  # as PowerShell redirects output
    text = sample.decode("utf-16" if is_wide else "utf-8-sig", "replace")
    words = re.findall(r'[^\s,;"\[\]]+', text)
    numbers = sum(bool(_NUMBER.fullmatch(word)) for word in words)
    return 3 * numbers >= len(words) > 0 and "".join(words).isprintable()


def why_not_a_dump(path: Path) -> str | None:
    with path.open("rb") as file:
        sample = file.read(_SAMPLE_BYTES)
    if _NPY_START.match(sample):
        return "it starts with NumPy's magic; rename it to end in .npy"
    if sample.startswith(b"PK\x03\x04") and zipfile.is_zipfile(path):
        return "it is a zip archive, as NumPy and PyTorch write; rename it to end in .npz or .pt"
    if sample.startswith(_OLD_PYTORCH_START):
        return "it starts with PyTorch's magic; rename it to end in .pt"
    if _SAFETENSORS_START.match(sample):
        return "it starts with a safetensors header; rename it to end in .safetensors"
    if path.suffix.lower() in _TEXT_SUFFIXES and _is_table_of_numbers(sample):
        return "it holds numbers as text; read them with numpy.loadtxt, and save a .npy file"
    return None
