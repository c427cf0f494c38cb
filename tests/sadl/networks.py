"""Networks of the kinds that NNVC ships, with random weights."""

from tests.sadl.twins import Twins


def loop_filter(version=5, element="int16", width=16):
    """4:2:0 pictures packed into six channels, and a QP plane, on blocks of 128×128 with 8 more a side."""
    net = Twins(version, element)
    picture, qp = net.input("reconstruction", 6, 72, 72), net.input("qp", 1, 72, 72)
    x = net.prelu("head.1", net.conv("head.0", net.concat("head", [picture, qp]), width, (3, 3)))
    y = net.leaky_relu("body.1", net.conv("body.0", x, 32))
    y = net.conv("body.3", net.conv("body.2", y, width), width, (3, 3), groups=width if version > 2 else 1)
    net.add("tail", picture, net.conv("tail.0", net.add("body", x, y), 6, (3, 3)))
    return net


def intra_predictor(version=5, element="int16"):
    """From the samples above and left of a 4×4 block to its 16 samples, through two pruned layers."""
    net, pack = Twins(version, element), 8 if version >= 5 else None
    x = net.concat("context", [net.input("above", 48), net.input("left", 16)])
    x = net.leaky_relu("fc.1", net.linear("fc.0", x, 128, 1 / 4, pack))
    x = net.leaky_relu("fc.3", net.linear("fc.2", x, 128, 1 / 8, pack))
    net.linear("fc.4", x, 16)
    return net


def hop(blocks=25):
    """The architecture of NNVC's high operation point filter. With 25 blocks it has 174 convolutions."""
    net, heads = Twins(), []
    for number, (channels, filters, side) in enumerate(
        [(3, 192, 3), (3, 32, 3), (3, 16, 1), *[(1, 16, 1)] * 3]
    ):
        x = net.conv(
            f"head{number}.0", net.input(f"input{number}", channels, 144, 144), filters, (side, side)
        )
        heads.append(net.prelu(f"head{number}.1", x))
    x = net.prelu("fuse.1", net.conv("fuse.0", net.concat("fuse", heads), 48))
    x = net.prelu("fuse.3", net.conv("fuse.2", x, 64, (3, 3), (2, 2)))
    for number in range(blocks):
        y = _block(net, f"block{number}", x)
        y = _attention(net, f"block{number}.attention", y) if number % 25 in (7, 16) else y
        x = net.add(f"block{number}", x, y)
    net.conv("tail.2", net.prelu("tail.1", net.conv("tail.0", x, 64, (3, 3))), 6, (3, 3))
    return net


def _block(net, name, x):
    wide = net.prelu(f"{name}.1", net.conv(f"{name}.0", x, 192))
    deep = net.conv(f"{name}.3", net.conv(f"{name}.2", x, 32, (3, 1), groups=2), 64, (1, 3))
    y = net.conv(f"{name}.5", net.concat(name, [wide, net.prelu(f"{name}.4", deep)]), 64)
    return net.conv(f"{name}.7", net.conv(f"{name}.6", y, 48, (3, 1), groups=2), 64, (1, 3))


def _attention(net, name, x):
    def heads(part):
        y = net.conv(f"{name}.{part}.0", x, 64, bias=False)
        y = net.conv(f"{name}.{part}.1", y, 64, (3, 3), groups=8, bias=False)
        return net.reshape(f"{name}.{part}", y, 1, 2, 32, -1)

    query, key, value = map(heads, "qkv")
    scores = net.matmul(f"{name}.scores", query, net.transpose(name, key, 0, 1, 3, 2))
    y = net.reshape(name, net.matmul(name, scores, value), 1, 64, 72, 72)
    return net.add(name, x, net.conv(f"{name}.out", y, 64, bias=False))
