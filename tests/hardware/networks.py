"""Seeded random networks with strides, skips, crops, dense blocks and attention in windows."""

from tests.border.networks import RandomNet


class StreamedNet(RandomNet):
    def stage(self, x, height, width, depth):
        x = super().stage(x, height, width, depth)
        match self.choose.randrange(9):
            case 0:
                return self.dense_block(x)
            case 1:
                return self.split_skip(x)
            case 2:
                return self.cropped_skip(x)
            case 3:
                return self.attention(x, height, width, self.choose.choice([2, 4]))
            case 4:
                pooled = self.op("MaxPool", x, kernel_shape=[3, 2], pads=[1, 0, 1, 1])
                return self.op("Mul", self.op("Sigmoid", pooled), x)
        return x

    def dense_block(self, x):
        joined = self.op("Concat", x, self.layer(x), axis=1)
        joined = self.op("Concat", joined, self.conv(joined, (8, 4)), axis=1)
        return self.conv(joined, (12, 4), (self.choose.choice([1, 3]), 1))

    def split_skip(self, x):
        """Two channels pass a body that reads all four."""
        kept = self.op("Slice", x, [0], [2], [1])
        return self.op("Concat", kept, self.conv(self.layer(self.conv(x, (4, 4))), (4, 2)), axis=1)

    def cropped_skip(self, x):
        """Layers without padding, on a map that was padded for them."""
        padded = self.op("Relu", self.op("Pad", x, [0, 0, 2, 2, 0, 0, 2, 2]))
        body = self.conv(self.conv(padded, (4, 4), same=False), (4, 4), same=False)
        return self.op("Add", body, self.op("Slice", padded, [2, 2], [-2, -2], [2, 3]))

    def attention(self, x, height, width, side):
        down, across = height // side, width // side
        tokens = self.permuted(x, [1, 4, down, side, across, side], [0, 2, 4, 3, 5, 1], [-1, side * side, 4])
        query, key, value = (self.op("MatMul", tokens, self.weight(4, 4)) for _ in range(3))
        scores = self.op("Softmax", self.op("MatMul", query, self.op("Transpose", key, perm=[0, 2, 1])))
        mixed = self.op("MatMul", scores, value)
        back = self.permuted(
            mixed, [1, down, across, side, side, 4], [0, 5, 1, 3, 2, 4], [1, 4, height, width]
        )
        return self.op("Add", x, back)

    def resized(self, x, scale):
        """Not cubic on the input's own positions, for which the figure is only an upper bound."""
        mode = self.choose.choice(["nearest", "linear", "cubic"])
        coordinates = self.choose.choice(["half_pixel", "asymmetric"][: 1 + (mode != "cubic")])
        scales = [1.0, 1.0, scale, scale]
        return self.op("Resize", x, "", scales, mode=mode, coordinate_transformation_mode=coordinates)
