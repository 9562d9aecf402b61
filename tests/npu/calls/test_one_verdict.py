"""Under a product, host tensors get the verdict that npu tensors get, word for word.

As a script, this prints the verdicts of its own process.
"""

import json
from concurrent.futures import ThreadPoolExecutor

from launching import python_on_device
from records import RECORDS
from records.running import forward_and_backward, samples
from support import ROOT

import foothill
from foothill.core.products import PRODUCTS


def verdict(record, sample, product):
    try:
        with foothill.product(product):
            forward_and_backward(record, sample)
    except foothill.AclError as refusal:
        return str(refusal)
    return "computed"


def verdicts():
    return {
        f"{name} {index} ({sample.label}) on {product}": verdict(record, sample, product)
        for name, record in RECORDS.items()
        for index, sample in enumerate(
            samples(record)[:1] + samples(record, "limited", "limited backward")
        )
        for product in PRODUCTS
    }


def test_every_call_on_every_product(monkeypatch):
    monkeypatch.setenv("FOOTHILL_NPU_LIMITS", "refuse")
    with ThreadPoolExecutor() as pool:
        paths = f"{ROOT}/tests:{ROOT}/tests/helpers"
        on_device = pool.submit(python_on_device, __file__, PYTHONPATH=paths)
        on_host = verdicts()
    # In PyTorch 2.10, gloo prints a line of its own first.
    assert on_host == json.loads(on_device.result().stdout.splitlines()[-1])
    assert "must share a type" in on_host["npu_add_rms_norm 1 (share a type) on a2"]
    assert on_host["npu_add_rms_norm 1 (share a type) on 950"] == "computed"


if __name__ == "__main__":
    print(json.dumps(verdicts()))
