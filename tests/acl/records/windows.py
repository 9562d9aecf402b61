"""What the references of convolution and pooling share."""

import numpy as np


def cube_input(x, cubeMathType):
    return x.astype(np.float16).astype(np.float64) if cubeMathType == 2 else x


def taps(x, kernel, stride, padding, dilation, ceil_mode=False, filler=0.0, beyond=np.nan):
    """For each element of the window, in order, what it lies on at each of the window's places.

    `filler` stands in the padding, and `beyond` where a last window sticks out of that.
    """
    rank = len(kernel)
    stride, padding, dilation = (np.broadcast_to(one, rank) for one in (stride, padding, dilation))
    leading, sizes, starts = [(0, 0)] * (x.ndim - rank), x.shape[-rank:], []
    for size, width, step, pad, gap in zip(sizes, kernel, stride, padding, dilation, strict=True):
        last = size + 2 * pad - gap * (width - 1) - 1
        end = max(last + 1, min(last + step, size + pad)) if ceil_mode else last + 1
        starts.append(np.arange(0, end, step))
    x = np.pad(x, leading + [(pad, pad) for pad in padding], constant_values=filler)
    x = np.pad(x, leading + [(0, step) for step in stride], constant_values=beyond)
    found = []
    for tap in np.ndindex(*kernel):
        places = (start + offset for start, offset in zip(starts, tap * dilation, strict=True))
        found.append(x[(..., *np.ix_(*places))])
    return np.stack(found)
