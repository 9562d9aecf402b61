"""The generated files that are checked in are what the declarations give."""

import generate

FILES = generate.files()


def test_each_file_is_fresh():
    stale = [
        str(path.relative_to(generate.ROOT))
        for path, text in FILES.items()
        if not path.exists() or path.read_text("utf-8") != text
    ]
    assert not stale, "run `make generate`"


def test_no_header_outlives_its_operator():
    assert generate.headers() <= FILES.keys(), "run `make generate`"
