"""Prints the manual's table of margins: the errors of right and wrong kernels over their ranges.

FULL_TESTS=1 PYTHONPATH=tests/helpers python tests/golden/margins.py
"""

from unittest.mock import patch

import numpy as np
import right_kernels
import wrong_kernels
from support import F32
from test_real_sizes import CALLS, DATA, segment_sums

from foothill.golden.operators import OPERATORS


def _of_length(length):
    return lambda data, dtype: segment_sums((1, length), data, dtype)


LONG = {f"exp_segsum_backward L = {length}": _of_length(length) for length in (2048, 4096)}
ROWS = [
    ("rms_norm", "y", "divides by a padded width"),
    ("rms_norm_backward wide", "grad_x", "divides by a padded width"),
    ("rms_norm_backward tall", "grad_gamma", None),
    ("swiglu", "y", None),
    ("rotary", "y", None),
    ("upsample_nearest3d_backward large boxes", "grad_input", "loses a term"),
    *[(call, "grad_input", "loses a tile") for call in ("exp_segsum_backward", *LONG)],
]


def right_results(operator, output, arguments):
    yield right_kernels.by_pytorch(operator, arguments)[output]
    for order in right_kernels.ORDERS.values():
        if operator == "exp_segsum_backward":
            yield right_kernels.the_page_s_steps(**arguments, total=order)
            continue
        with patch.object(wrong_kernels, "total", order):
            kernel = getattr(wrong_kernels, operator)
            yield wrong_kernels.results_of(kernel, None, arguments)[output]


def margins(call, output, fault, data):
    """Of the worst right kernel, of one that is 0.05% too large, and of one with the fault."""
    operator, arguments = call.split()[0], (CALLS | LONG)[call](data, F32)
    right = list(right_results(operator, output, arguments))
    low, high = np.zeros((2, *right[0].shape))
    for place, *ends in OPERATORS[operator].golden.tolerance(output, arguments).pieces:
        low[place], high[place] = (np.reshape(end, low[place].shape) for end in ends)

    def margin(result):
        return np.max((abs(2 * result.astype(float) - low - high))[high > low] / widths)

    widths, kernel = (high - low)[high > low], getattr(wrong_kernels, operator)
    faulty = margin(wrong_kernels.results_of(kernel, fault, arguments)[output]) if fault else 0
    return max(map(margin, right)), margin(right[0] * 1.0005), faulty


np.seterr(all="ignore")
for call, output, fault in ROWS:
    right, scaled, faulty = np.transpose([margins(call, output, fault, d) for d in DATA.values()])
    other = f"{fault}: {faulty.min():.1f}" if fault else ""
    print(f"| {call} | {output} | {right.max():.2f} | {scaled.min():.0f} | {other} |")
