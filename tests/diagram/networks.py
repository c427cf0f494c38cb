import random

from tests.border.networks import Net


def tangle(seed, nodes):
    """Random layers and skips, with stretches that repeat and several outputs."""
    net, choose, results = Net(1, 1, 8, 8), random.Random(seed), ["x"]
    while len(net.nodes) < nodes:
        stretch = [(choose.randrange(5), choose.choice([1, 2, 3, 40])) for _ in range(choose.randint(1, 9))]
        for kind, distance in stretch * choose.choice([1, 1, 2, 7]):
            last, earlier = results[-1], results[-min(distance, len(results))]
            if kind < 2:
                results.append(net.conv(last if kind else earlier, kernel=(distance % 7, 3)))
            else:
                results.append(
                    net.op(*[("Relu", last), ("Add", last, earlier), ("Mul", last, earlier)][kind - 2])
                )
    return net.model(*dict.fromkeys([results[-1], *choose.choices(results[1:], k=seed % 5)]))


def u_net():
    """1, 2, 6, 2 and 3 blocks, at 4, 8, 16, 8 and 4 channels."""
    net = Net(1, 3, 16, 16)

    def stage(x, width, blocks):
        for kernel in [3, 5] * blocks:
            wide = net.conv(net.op("Relu", x), (width, 2 * width), (1, 1))
            wide = net.conv(wide, (1, 2 * width), (kernel, kernel), group=2 * width)
            x = net.op("Add", x, net.conv(wide, (2 * width, width), (1, 1)))
        return x

    def up(x, width):
        return net.op("DepthToSpace", net.conv(x, (width, 2 * width), (1, 1)), blocksize=2)

    top = stage(net.conv("x", (3, 4)), 4, 1)
    middle = stage(net.conv(top, (4, 8), strides=[2, 2]), 8, 2)
    bottom = stage(net.conv(middle, (8, 16), strides=[2, 2]), 16, 6)
    middle = stage(net.op("Add", middle, up(bottom, 16)), 8, 2)
    return net.model(net.conv(stage(net.op("Add", top, up(middle, 8)), 4, 3), (4, 3)))
