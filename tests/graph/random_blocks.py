"""Seeded networks of the blocks that fusions take, with awkward sizes, and with extra readers that get in their way."""

from itertools import pairwise

import blocks
from cases import Maker

from layers import conv, silu


class RandomBlocks:
    def __init__(self, seed):
        self.m = m = Maker(seed=seed)
        self.channels = self.pick(16, 24, 40, 20)
        window = self.pick(3, 3, 7, 4)
        x = m.input(self.pick(1, 2), 3, self.pick(19, 24, 33), self.pick(20, 27))
        self.x = m.Relu(conv(m, x, 3, self.channels, window, strides=[self.pick(1, 2)] * 2, pads=[1, 1, 2, 1]))

    def pick(self, *options):
        return options[self.m.random.integers(len(options))]

    def grow(self):
        m, x, channels, pick = self.m, self.x, self.channels, self.pick
        self.x = pick(
            lambda: blocks.bottleneck(m, x, channels, pick(8, 10, 15, 32)),
            lambda: blocks.convnext(m, x, channels, pick(48, 136), pick(True, False)),
            lambda: blocks.inverted_residual(m, x, channels, pick(48, 72), pick(3, 5), pick(1, 2), pick(True, False)),
            lambda: blocks.dense_layer(
                m, m.Concat(x, silu(m, conv(m, x, channels, 8)), axis=1), channels + 8, channels
            ),
            lambda: blocks.max_pool(m, m.Pad(m.Tanh(x), [0, 0, 1, 0, 0, 0, 0, 1]), pick(2, 3)),
            lambda: blocks.max_pool(m, m.Relu(conv(m, x, channels, channels, 3, pads=[2] * 4)), 2),
            lambda: blocks.excited(m, conv(m, x, channels, channels, 3, group=channels), channels),
            lambda: self.pyramid(pick(2, 3, 7)),
            lambda: self.stack(pick(2, 3, 4)),
        )()

    def stack(self, layers):
        m, x, pick = self.m, self.x, self.pick
        widths = [self.channels, *(pick(8, 16, 40) for _ in range(layers - 1)), self.channels]
        for channels, filters in pairwise(widths):
            window, strides = pick(1, 2, 3), [pick(1, 1, 1, 2), pick(1, 1, 2)]
            pads = [pick(0, 1), pick(0, 1), window - 1, window - 1]
            x = silu(m, conv(m, x, channels, filters, window, strides=strides, pads=pads))
        return x

    def pyramid(self, pools):
        m, narrow = self.m, self.pick(8, 16, 24)
        sizes = [self.pick(3, 5, 9) for _ in range(pools)]
        joined = blocks.pyramid(m, silu(m, conv(m, self.x, self.channels, narrow)), sizes, self.pick(True, False))
        return conv(m, joined, narrow * (pools + 1), self.channels)

    def bystanders(self):
        """Some results of activations, which other layers read too."""
        names = [
            node.output[0] for node in self.m.nodes if node.op_type in ("Relu", "Mul") and node.output[0] != self.x
        ]
        return sorted({self.pick(*names) for _ in range(self.pick(0, 1, 2))})


def random_blocks(seed, count=3):
    network = RandomBlocks(seed)
    for _ in range(count):
        network.grow()
    return network.m.case(f"seed_{seed}", network.x, *network.bystanders())
