"""Random programs of streams, events and copies, for the C runtime and the npu device alike.

Each has its own race detector, and both must agree with one brute-force order: a graph with an edge
for each rule of the manual, in which nothing is ever forgotten or merged.
"""

import random
from collections import Counter
from typing import NamedTuple

STREAMS, EVENTS, SIZE = 3, 3, 32
ON_DEVICE, PINNED = (0, 1, 2), (3, 4)  # the buffers, each of SIZE bytes
HOST = "host"


class Part(NamedTuple):
    buffer: int
    start: int
    count: int
    step: int

    def places(self):
        return range(self.start, self.start + self.count * self.step, self.step)

    def bytes(self):
        return {(self.buffer, place) for place in self.places()}


class Order:
    def __init__(self):
        self.before = {}  # each node's direct predecessors
        self.last = {}  # by stream, event or HOST
        self.accesses = []

    def add(self, name, *after):
        node = len(self.before)
        self.before[node] = [self.last[other] for other in after if other in self.last]
        self.last[name] = node
        return node

    def reached_from(self, *names):
        found, todo = set(), [self.last[name] for name in names if name in self.last]
        while todo:
            if (node := todo.pop()) not in found:
                found.add(node)
                todo += self.before[node]
        return found

    def races(self, stream, reads, writes):
        ordered = self.reached_from(stream, HOST)
        return any(
            node not in ordered and (old_writes & (reads | writes) or old_reads & writes)
            for node, old_reads, old_writes in self.accesses
        )


def check_random_program(door, seed, strides=(1,), length=300):
    """Returns how many accesses were refused and accepted.

    The door has `record`, `wait`, `synchronize_stream`, `synchronize_event` and `synchronize`. Its
    `fill`, `copy` and `read_on_host` return whether they were accepted, and the last one's bytes.
    """
    chance, order, verdicts = random.Random(seed), Order(), Counter()
    values = dict.fromkeys([(b, place) for b in ON_DEVICE + PINNED for place in range(SIZE)], 0)

    def part(buffer, count):
        step = chance.choice(strides) if buffer in ON_DEVICE else 1
        return Part(buffer, chance.randrange(SIZE - (count - 1) * step), count, step)

    def judge(was_accepted, stream, reads, writes):
        assert was_accepted != order.races(stream, reads, writes), f"step {turn} of seed {seed}"
        verdicts[was_accepted] += 1
        if was_accepted and stream != HOST:
            order.accesses.append((order.add(stream, stream, HOST), reads, writes))
        return was_accepted

    for turn in range(length):
        stream, event = chance.randrange(STREAMS), chance.randrange(EVENTS)
        count, roll = chance.choice([1, 4, 8]), chance.random()
        if roll < 0.12:
            door.record(event, stream)
            order.add(("event", event), stream)
        elif roll < 0.24:
            door.wait(stream, event)
            order.add(stream, stream, ("event", event))
        elif roll < 0.27:
            door.synchronize_stream(stream)
            order.add(HOST, HOST, stream)
        elif roll < 0.30:
            door.synchronize_event(event)
            order.add(HOST, HOST, ("event", event))
        elif roll < 0.31:
            door.synchronize()
            order.add(HOST, HOST, *range(STREAMS))
        elif roll < 0.5:
            to, value = part(chance.choice(ON_DEVICE), count), turn % 100
            if judge(door.fill(to, value, stream), stream, set(), to.bytes()):
                values |= dict.fromkeys(to.bytes(), value)
        elif roll < 0.9:
            first = chance.choice(ON_DEVICE)
            buffers = [first, chance.choice([b for b in ON_DEVICE + PINNED if b != first])]
            to, source = (part(buffer, count) for buffer in chance.sample(buffers, 2))
            if judge(door.copy(to, source, stream), stream, source.bytes(), to.bytes()):
                for place, origin in zip(to.places(), source.places(), strict=True):
                    values[to.buffer, place] = values[source.buffer, origin]
        else:
            source = part(chance.choice(PINNED), count)
            was_accepted, found = door.read_on_host(source)
            if judge(was_accepted, HOST, source.bytes(), set()):
                assert found == [values[source.buffer, place] for place in source.places()]
    door.synchronize()
    return verdicts[False], verdicts[True]
