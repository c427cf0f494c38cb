"""The tensors of a PyTorch module, and its outputs with others in their place."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch

from nncomplexity.counters.parameters import Parameters
from nncomplexity.deepcabac.layout import Array
from nncomplexity.deepcabac.samples import Sample
from nncomplexity.deepcabac.tensor_files import array_of, arrays_in
from nncomplexity.deepcabac.weights import (
    Contents,
    Named,
    Use,
    contents_of,
    required_values,
    use_of_parameter,
)
from nncomplexity.frontends.torch.inputs import callable_of
from nncomplexity.frontends.torch.model import TorchModel
from nncomplexity.frontends.torch.nesting import named_tensors
from nncomplexity.frontends.torch.source_lines import failure_text
from nncomplexity.frontends.torch.state import set_evaluation_mode
from nncomplexity.support.errors import InputError


def contents(model: TorchModel, parameters: Parameters, exact: Sequence[str]) -> Contents:
    """The parameters and the rest of the state dict, so that `load_state_dict` takes what is decoded."""
    held = model.holdings.by_id
    state = model.module.state_dict(keep_vars=True)
    saved = {name: held[id(value)].tensor for name, value in state.items() if id(value) in held}
    in_state = set(saved.values())
    data = {each.tensor: each.data for each in held.values()}
    tensors: list[Named] = []
    for tensor in dict.fromkeys([*saved.values(), *parameters.tensors]):
        role = parameters.tensors.get(tensor)
        # What is not in the state dict, such as the bias of a packed layer, cannot be replaced.
        use = (
            Use.OTHER if role is None else use_of_parameter(tensor, role) if tensor in in_state else Use.EXACT
        )
        (name, values), *quantiser = arrays_in(
            tensor.name, data[tensor] if tensor in data else required_values(tensor)
        )
        tensors += [(name, values, use), *((name, values, Use.OTHER) for name, values in quantiser)]
    names = {name for name, _, _ in tensors}
    return contents_of(
        tensors, exact, aliases={name: t.name for name, t in saved.items() if name not in names}
    )


def run(model: TorchModel, tensors: Mapping[str, Array], samples: Sequence[Sample]) -> list[list[Array]]:
    """In evaluation mode, and on copies: the module's own memory is never written."""
    with model.borrowed() as snapshot, torch.no_grad():
        plain = (t for t in snapshot.tensors if t.layout is torch.strided and not t.is_quantized)
        originals = {id(tensor): (tensor, tensor.data) for tensor in plain}
        device = next((tensor.device for tensor in model.module.parameters()), torch.device("cpu"))
        try:
            for key, (tensor, data) in originals.items():
                held = model.holdings.by_id.get(key)
                array = tensors.get(held.tensor.name) if held else None
                tensor.data = data.clone() if array is None else _tensor_of(array, data.dtype, data.device)
            set_evaluation_mode(snapshot.modules)
            return [_outputs(model, sample, device) for sample in samples]
        except Exception as error:
            raise InputError(
                f"{model.name} failed on the inputs for the PSNR: {failure_text(error)}. Check them."
            ) from error
        finally:
            for tensor, data in originals.values():
                tensor.data = data


def _outputs(model: TorchModel, sample: Sample, device: torch.device) -> list[Array]:
    examples = model.arguments.tensors()
    args, kwargs = model.arguments.filled(lambda name: _tensor_of(sample[name], examples[name].dtype, device))
    returned = callable_of(model.module, model.method)(*args, **kwargs)
    return [
        array_of(t.dequantize() if t.is_quantized else t).copy() for t in named_tensors(returned, "").values()
    ]


def _tensor_of(array: Array, dtype: torch.dtype, device: torch.device) -> torch.Tensor:
    """PyTorch takes none of the narrow types from NumPy, but float32 holds them all."""
    plain = array if array.dtype.isbuiltin == 1 else array.astype(np.float32)
    return torch.tensor(plain, dtype=dtype, device=device)
