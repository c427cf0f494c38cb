"""How a tensor is cut into blocks that are coded on their own. It follows from the shape alone."""

from math import prod

from nncomplexity.graph.weights import Array

LARGEST_BLOCK = 1 << 22
"""Values. It bounds the working memory, and lets several threads share one large tensor."""
MOST_TAPS = 64
WIDEST_KERNEL = 11


def blocks_of(tensor: Array, published: bool) -> list[Array]:
    """Parts with the axes (row, tap, column). Of a C-contiguous tensor they are views."""
    if not tensor.size:
        return []
    whole = tensor.reshape(1, 1, -1) if published else _as_kernels(tensor)
    rows, taps, columns = whole.shape
    width = _even_share(columns, LARGEST_BLOCK // taps)
    height = _even_share(rows, LARGEST_BLOCK // (taps * width))
    return [
        whole[top : top + height, :, left : left + width]
        for top in range(0, rows, height)
        for left in range(0, columns, width)
    ]


def _even_share(total: int, most: int) -> int:
    parts = -(-total // most)
    return -(-total // parts)


def _as_kernels(tensor: Array) -> Array:
    shape = tensor.shape
    if len(shape) < 2:
        return tensor.reshape(1, 1, -1)
    if len(shape) == 4 and max(shape[:2]) <= WIDEST_KERNEL < max(shape[2:]) and prod(shape[:2]) <= MOST_TAPS:
        kernels = tensor.reshape(-1, *shape[2:]).transpose(2, 0, 1)  # The order of SADL and TensorFlow.
    elif prod(shape[2:]) <= MOST_TAPS:
        kernels = tensor.reshape(*shape[:2], -1).transpose(0, 2, 1)
    elif shape[-1] <= MOST_TAPS:
        kernels = tensor.reshape(shape[0], -1, shape[-1]).transpose(0, 2, 1)  # Each line of a large kernel.
    else:
        kernels = tensor.reshape(-1, 1, shape[-1])
    return kernels.transpose(2, 1, 0) if kernels.shape[2] == 1 else kernels
