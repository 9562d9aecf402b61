from collections import Counter

from torch.utils._python_dispatch import TorchDispatchMode


class CallCounter(TorchDispatchMode):
    """Counts torch_npu calls. A trainer that sees no device falls back silently to stock code."""

    def __init__(self):
        super().__init__()
        self.counts = Counter()

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        if operator.namespace == "npu":
            self.counts[operator.overloadpacket.__name__] += 1
        return operator(*args, **kwargs or {})
