"""What the training examples share: the same steps on a model with and without foothill."""

import copy
import itertools
import statistics
import time

import torch

STEPS = 20


class Trainer:
    def __init__(self, model, loss_of, learning_rate=0.01):
        self.model, self._loss_of, self.seconds, self.losses = model, loss_of, [], []
        self._optimiser = torch.optim.SGD(model.parameters(), learning_rate, momentum=0.9)

    def step(self, batch):
        start = time.perf_counter()
        self._optimiser.zero_grad()
        loss = self._loss_of(self.model, batch)
        loss.backward()
        self._optimiser.step()
        self.seconds.append(time.perf_counter() - start)
        self.losses.append(loss.item())

    def nudged(self):
        """A twin whose weights each start one float32 step away."""
        twin = Trainer(copy.deepcopy(self.model), self._loss_of)
        for weight in twin.model.parameters():
            weight.data = weight.data.nextafter(torch.randn_like(weight) * torch.inf)
        return twin

    def peak_bytes(self, batch):
        """The most that one step's tensors take at a time."""
        self._optimiser.zero_grad()
        with torch.profiler.profile(profile_memory=True) as profile:
            self._loss_of(self.model, batch).backward()
        events = [
            event
            for event in profile.profiler.kineto_results.events()
            if event.name() == "[memory]"
        ]
        events.sort(key=lambda event: event.start_ns())
        return max(itertools.accumulate(event.nbytes() for event in events))


def difference(one, other):
    """Relative, in the latest loss and in the parameter whose gradient differs most."""
    pairs = zip(one.model.parameters(), other.model.parameters(), strict=True)
    errors = torch.stack([(a.grad - b.grad).abs().max() / a.grad.abs().max() for a, b in pairs])
    return torch.tensor([abs(other.losses[-1] / one.losses[-1] - 1), errors.max()])


def compare(before, after, next_batch):
    """Trains each on its own weights, prints the figures, and returns an exit status.

    Training amplifies rounding. A nudged twin of the unpatched model shows by how much.
    """
    twin, patched, rounding = before.nudged(), torch.zeros(2), torch.zeros(2)
    for _ in range(STEPS):
        batch = next_batch()
        for trainer in (before, after, twin):
            trainer.step(batch)
        patched = patched.maximum(difference(before, after))
        rounding = rounding.maximum(difference(before, twin))
    print(f"{STEPS} steps took the loss from {after.losses[0]:.3f} to {after.losses[-1]:.3f}")
    for name, (loss, gradients) in [
        ("with foothill", patched),
        ("with weights 1 ulp off", rounding),
    ]:
        print(f"worst difference {name}: loss {loss:.1e}, gradients {gradients:.1e}")
    peaks = before.peak_bytes(batch), after.peak_bytes(batch)
    for name, trainer, peak in zip(("PyTorch", "foothill"), (before, after), peaks, strict=True):
        seconds = statistics.median(trainer.seconds)
        print(f"{name:9} {seconds * 1e3:5.0f} ms a step, {peak / 1e6:5.0f} MB at the peak")
    is_rounding = (patched <= 4 * rounding.clamp_min(2**-23)).all()
    return 0 if after.losses[-1] < after.losses[0] and is_rounding else 1
