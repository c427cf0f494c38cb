"""Which outputs are pictures, and how they are laid out."""

from typing import NamedTuple

from nncomplexity.graph import Graph, Node, Tensor, every_node
from nncomplexity.graph import operations as op
from nncomplexity.graph.model import looks_channels_last
from nncomplexity.options import Chroma
from nncomplexity.support.sizes import Size

CHROMA_OF_CHANNELS: dict[object, Chroma] = {1: "400", 3: "444"}
PACKED_420 = 6


class Image(NamedTuple):
    """An image-shaped output."""

    position: int
    batch: int
    channels: int
    size: Size

    @property
    def pack(self) -> int:
        return 2 if self.channels == PACKED_420 else 1

    @property
    def chroma(self) -> Chroma | None:
        return "420" if self.channels == PACKED_420 else CHROMA_OF_CHANNELS.get(self.channels)


def output_images(graph: Graph) -> list[Image]:
    candidates = [(i, t, t.shape) for i, t in enumerate(graph.outputs) if t.shape and len(t.shape) == 4]
    producer = {t: node for node in every_node(graph.nodes) for t in node.outputs} if candidates else {}
    images = []
    for position, tensor, (batch, *rest) in candidates:
        if tensor in producer and isinstance(producer[tensor].operations[0], op.Recurrence | op.Attention):
            continue  # Their four axes are a sequence's.
        channels_last = graph.channels_last
        if channels_last is None:
            channels_last = _shows_channels_last(tensor, producer)
        if channels_last is None:
            channels_last = looks_channels_last((batch, *rest))
        channels, height, width = (rest[2], *rest[:2]) if channels_last else rest
        if height * width > 1:
            images.append(Image(position, batch, channels, Size(width, height)))
    return images


def output_picture(images: list[Image], input_picture: Size | None) -> Image | None:
    """The largest picture. Six channels as large as the input picture are two pictures, or features."""

    def is_unpacked(image: Image) -> bool:
        # Unpadded convolutions lose a border, while packing halves each side.
        return input_picture is not None and 0.75 < image.size.width / input_picture.width < 1.25

    pictures = [i for i in images if i.chroma and not (i.channels == PACKED_420 and is_unpacked(i))]
    return max(pictures, key=lambda image: (image.size.area * image.pack**2, image.channels), default=None)


def _shows_channels_last(output: Tensor, producer: dict[Tensor, Node]) -> bool | None:
    """Follows the output back to a layer with a known layout. None if a reshape hides it."""
    tensor, axes = output, [0, 1, 2, 3]
    while (node := producer.get(tensor)) is not None:
        match node.operations[0]:
            case (
                op.Convolution(window=op.Window(channels_last=last))
                | op.Pooling(channels_last=last)
                | op.PixelShuffle(channels_last=last)
            ):
                return {1: False, 3: True}.get(axes.index(3 if last else 1))
            case op.Transposition(order) if len(order) == 4:
                axes = [order[axis] for axis in axes]
            case op.Copy() if node.inputs[0] is None or node.inputs[0].shape != tensor.shape:
                return None
            case op.Contraction() | op.Attention():
                return None
        sources = [each for each in node.inputs if each and each.shape and len(each.shape) == 4]
        if not sources:
            return None
        tensor = max(sources, key=lambda each: (each.elements, each in producer))
    return None
