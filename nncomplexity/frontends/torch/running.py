"""A PyTorch module's weights, and its runs on real tensors. The user's module is never changed."""

import pickle
from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import nn

from nncomplexity.frontends.arrays import array_of, arrays_in
from nncomplexity.frontends.tasks import TorchTask
from nncomplexity.frontends.torch.caches import caches_of
from nncomplexity.frontends.torch.checkpoints import Opened, tensor_of
from nncomplexity.frontends.torch.holdings import Holdings
from nncomplexity.frontends.torch.inputs import Arguments, callable_of
from nncomplexity.frontends.torch.isolation import ONE_AT_A_TIME
from nncomplexity.frontends.torch.nesting import named_tensors
from nncomplexity.frontends.torch.recipe import Recipe
from nncomplexity.frontends.torch.remarks import Remarks
from nncomplexity.frontends.torch.source_lines import failure_text
from nncomplexity.frontends.torch.state import Snapshot, set_evaluation_mode
from nncomplexity.frontends.torch.without_cuda import OnCpu
from nncomplexity.graph import Graph, Shape, Tensor
from nncomplexity.graph.model import Input, Model
from nncomplexity.graph.weights import Array, Sample, SavedTensor, SavedWeights, required_values
from nncomplexity.support.errors import InputError


class RunnableModule(Model):
    framework = runtime = "PyTorch"
    runtime_packages = ("torch",)
    is_traceable = True

    def __init__(self, opened: Opened, method: str, arguments: Arguments) -> None:
        self.name, self.module, self.files = opened.name, opened.module, opened.files
        self.method, self.arguments = method, arguments
        self.inputs: Sequence[Input] = ()
        self.notes = list(opened.notes)
        self._opened, self._remarks = opened, Remarks()
        self._examples = arguments.tensors()
        with ONE_AT_A_TIME:  # Another thread may have borrowed this very module.
            self.holdings = Holdings(self.module)
            self._snapshot = Snapshot([self.module])
            self.caches = caches_of(self._snapshot)

    def lower(self, shapes: Mapping[str, Shape]) -> Graph:
        self._remarks = self._opened.remarks.copy()  # What was said at another size is of no interest.
        with self._remarks.added_to_failure():
            graph = self.graph_at(shapes)
        graph.notes += self._remarks.notes()
        return graph

    @abstractmethod
    def graph_at(self, shapes: Mapping[str, Shape]) -> Graph:
        """As `lower`, without the remarks of the model's code."""

    @contextmanager
    def borrowed(self) -> Iterator[Snapshot]:
        """The model's code may run inside. Afterwards its Python state is as before, whatever happened."""
        with ExitStack() as stack:
            stack.enter_context(self._opened.surroundings.entered(self._remarks))
            stack.enter_context(self.caches.kept_as_they_are())
            if not self._snapshot.is_up_to_date():
                self._snapshot = Snapshot([self.module])
            stack.callback(self._snapshot.restore)
            yield self._snapshot

    @contextmanager
    def _on_copies(self, replaced: Mapping[str, Array], device: str | None) -> Iterator[None]:
        """For a real run, which may write to weights. Without a `device`, each tensor stays on its own."""
        with self.borrowed() as snapshot, ExitStack() as originals, torch.no_grad():
            for tensor in snapshot.tensors:
                if tensor.layout is torch.strided and not tensor.is_quantized:
                    originals.callback(setattr, tensor, "data", tensor.data)
                    held = self.holdings.by_id.get(id(tensor))
                    array = replaced.get(held.tensor.name) if held else None
                    values = tensor.data if array is None else tensor_of(array)
                    tensor.data = values.to(device or tensor.device, tensor.dtype, copy=True)
            set_evaluation_mode(snapshot.modules)
            yield

    def _outputs(self, inputs: Mapping[str, torch.Tensor]) -> tuple[torch.Tensor, ...]:
        args, kwargs = self.arguments.filled(inputs.__getitem__)
        return tuple(named_tensors(callable_of(self.module, self.method)(*args, **kwargs), "").values())

    def task(self, shapes: Mapping[str, Shape], fold_constants: bool) -> TorchTask:
        return TorchTask(pickle.dumps(Recipe.of(self._opened, self.method, self.arguments, shapes)))

    @contextmanager
    def traceable(self, shapes: Mapping[str, Shape]) -> Iterator[tuple[Any, Any]]:
        def call(*tensors: torch.Tensor) -> tuple[torch.Tensor, ...]:
            with OnCpu():
                return self._outputs(dict(zip(self._examples, tensors, strict=True)))

        with self._on_copies({}, "cpu"):
            yield _Wrapper(self.module, call), tuple(self.arguments.real_tensors(shapes).values())

    def weights(self, parameters: Sequence[Tensor]) -> SavedWeights:
        """With the rest of the state dict, so that `load_state_dict` takes them."""
        if self._opened.open_choice:
            raise InputError(self._opened.open_choice)
        if self.holdings.wrappers:
            raise InputError(f"{self.name} keeps its weights in tensor subclasses. Code its float version.")
        held = self.holdings.by_id
        state = self.module.state_dict(keep_vars=True)
        saved = {name: held[id(value)].tensor for name, value in state.items() if id(value) in held}
        in_state, learned = set(saved.values()), set(parameters)
        data = {each.tensor: each.data for each in held.values()}
        tensors = []
        for tensor in dict.fromkeys([*saved.values(), *parameters]):
            (name, values), *quantiser = arrays_in(
                tensor.name, data[tensor] if tensor in data else required_values(tensor)
            )
            # What is not in the state dict, such as the bias of a packed layer, cannot be replaced.
            tensors.append(
                SavedTensor(name, values, tensor if tensor in learned else None, tensor in in_state)
            )
            tensors += [SavedTensor(name, values, None) for name, values in quantiser]
        names = {tensor.name for tensor in tensors}
        return SavedWeights(
            tensors, self._run_with, {name: t.name for name, t in saved.items() if name not in names}
        )

    def _run_with(self, tensors: Mapping[str, Array], samples: Sequence[Sample]) -> list[list[Array]]:
        device = next((tensor.device for tensor in self.module.parameters()), torch.device("cpu"))

        def outputs(sample: Sample) -> list[Array]:
            inputs = {name: tensor_of(sample[name]).to(device, x.dtype) for name, x in self._examples.items()}
            return [array_of(t.dequantize() if t.is_quantized else t).copy() for t in self._outputs(inputs)]

        try:
            with self._on_copies(tensors, None), OnCpu() if device.type == "cpu" else ExitStack():
                return [outputs(sample) for sample in samples]
        except Exception as error:
            raise InputError(
                f"{self.name} failed on the inputs for the PSNR: {failure_text(error)}. Check them."
            ) from error


class _Wrapper(nn.Module):
    def __init__(self, inner: nn.Module, call: Callable[..., Any]) -> None:
        super().__init__()
        self.inner, self._call = inner, call

    def forward(self, *tensors: torch.Tensor) -> Any:
        return self._call(*tensors)
