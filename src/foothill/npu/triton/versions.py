"""The releases of Triton whose interpreter foothill corrects. This imports no Triton."""

TESTED = ("3.6.0",)


def is_tested(version: str) -> bool:
    return version.partition("+")[0] in TESTED
