"""What the training examples share: the same steps on a model with and without foothill."""

import itertools
import statistics
import time

import torch

STEPS = 20
# Of each parameter's largest gradient. The two models add float32 terms in different orders.
TOLERANCE = 1e-4


class Trainer:
    def __init__(self, model, loss_of):
        self.model, self._loss_of, self.seconds = model, loss_of, []
        self._optimiser = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)

    def step(self, batch):
        start = time.perf_counter()
        self._optimiser.zero_grad()
        loss = self._loss_of(self.model, batch)
        loss.backward()
        self._optimiser.step()
        self.seconds.append(time.perf_counter() - start)
        return loss.item()

    def peak_bytes(self, batch):
        """The most that one step's tensors take at a time."""
        self._optimiser.zero_grad()
        with torch.profiler.profile(profile_memory=True) as profile:
            self._loss_of(self.model, batch).backward()
        events = [e for e in profile.profiler.kineto_results.events() if e.name() == "[memory]"]
        events.sort(key=lambda event: event.start_ns())
        return max(itertools.accumulate(event.nbytes() for event in events))


def compare(before, after, next_batch):
    """Trains both from their own weights, prints the figures, and returns an exit status."""
    losses, loss_error, gradient_error = [], 0, 0
    for _ in range(STEPS):
        batch = next_batch()
        expected, actual = before.step(batch), after.step(batch)
        losses.append(actual)
        loss_error = max(loss_error, abs(actual / expected - 1))
        for one, other in zip(before.model.parameters(), after.model.parameters(), strict=True):
            error = (one.grad - other.grad).abs().max() / one.grad.abs().max()
            gradient_error = max(gradient_error, error.nan_to_num(1).item())
    print(f"{STEPS} steps took the loss from {losses[0]:.3f} to {losses[-1]:.3f}")
    print(f"worst relative difference: loss {loss_error:.1e}, gradients {gradient_error:.1e}")
    peaks = before.peak_bytes(batch), after.peak_bytes(batch)
    for name, trainer, peak in zip(("PyTorch", "foothill"), (before, after), peaks, strict=True):
        seconds = statistics.median(trainer.seconds)
        print(f"{name:9} {seconds * 1e3:5.0f} ms a step, {peak / 1e6:5.0f} MB at the peak")
    return 0 if losses[-1] < losses[0] and loss_error < 1e-6 and gradient_error < TOLERANCE else 1
