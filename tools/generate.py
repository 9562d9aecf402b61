"""Writes every file that follows from the declarations. `make generate` runs it."""

from pathlib import Path

import aclnn_files
import torch_npu_page

ROOT = Path(__file__).parent.parent


def files():
    """The text of each, by its path."""
    texts = {**aclnn_files.files(), "docs/reference/torch_npu_calls.md": torch_npu_page.page()}
    return {ROOT / name: text + "\n" for name, text in texts.items()}


def headers():
    """All of those that exist. Each is generated."""
    return set(ROOT.glob("include/aclnnop/*"))


if __name__ == "__main__":
    wanted = files()
    for path in headers() - wanted.keys():
        path.unlink()
    for path, text in wanted.items():
        # A file that is written again would have the whole package rebuilt.
        if not path.exists() or path.read_text("utf-8") != text:
            path.write_text(text, "utf-8")
            print(f"wrote {path.relative_to(ROOT)}")
