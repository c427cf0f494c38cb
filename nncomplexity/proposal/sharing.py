"""Weights that several models have in common."""

import hashlib
from collections import Counter
from collections.abc import Sequence

import numpy as np

from nncomplexity.counters.count import Count
from nncomplexity.graph import Tensor

Key = tuple[object, ...]


def distinct_parameters(counts: Sequence[Count]) -> int:
    """All parameters, with a tensor counted once if other models hold the same values."""
    models_with = Counter(
        form for count in counts for form in {(t.shape, t.type) for t in count.parameters.tensors}
    )
    seen: Counter[Key] = Counter()
    total = 0
    for count in counts:
        tensors = count.parameters.tensors
        keys = {t: _key(t, count) for t in tensors if models_with[t.shape, t.type] > 1}
        # Zeros and default slopes agree by chance, so they are shared only along with other weights.
        is_related = any(key in seen and key[0] != "uniform" for key in keys.values())
        held: Counter[Key] = Counter()
        for tensor in tensors:
            if key := keys.get(tensor):
                held[key] += 1
            if not (key and is_related and held[key] <= seen[key]):
                total += tensor.elements
        seen |= held
    return total


def _key(tensor: Tensor, count: Count) -> Key:
    values = tensor.values()
    if values is None:
        files = count.model.files
        return "absent", tensor.name, files[0].resolve() if files else id(count)
    content = np.ascontiguousarray(values).reshape(-1).view(np.uint8)
    digest = hashlib.sha256(content.data).digest()
    is_uniform = values.size == 0 or bool((values == values.flat[0]).all())
    return ("uniform" if is_uniform else "values"), tensor.shape, tensor.type, digest
