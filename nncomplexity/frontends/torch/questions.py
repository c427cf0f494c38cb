"""What happens when the model's code asks for values: `if x.max() > 1`, `.item()`, `nonzero`, `.numpy()`."""

from collections.abc import Sequence
from math import prod
from typing import Any

import torch

from nncomplexity.frontends.torch.holdings import Holdings
from nncomplexity.frontends.torch.layouts import QUANTISED
from nncomplexity.frontends.torch.plans import NO_RULE, Plan
from nncomplexity.frontends.torch.private import Untraced
from nncomplexity.frontends.torch.recorder import Recorder
from nncomplexity.frontends.torch.shadow import Value
from nncomplexity.frontends.torch.source_lines import answer_that_avoids_raising, place_now
from nncomplexity.frontends.torch.values import (
    MEMORY_MARGIN,
    Evaluator,
    UnavailableError,
    as_array,
    flattened,
    free_bytes,
    stand_in,
    tensors_in,
)
from nncomplexity.graph import Role
from nncomplexity.graph import operations as op
from nncomplexity.support.errors import listing

MOST_GUESSES = 1000
"""A loop that waits for a value never ends on zeros."""


class Questions(Recorder):
    def __init__(self, holdings: Holdings) -> None:
        super().__init__(holdings)
        self.evaluator = Evaluator()
        self._answered: dict[str, None] = {}
        self._guessed: dict[str, str] = {}
        self._guesses = 0
        self._escaped: dict[str, None] = {}
        self.has_guessed_sizes = False
        """Zeros stood in for more than a truth value, so a later failure need not be the model's."""

    def finish(self) -> None:
        super().finish()
        self.evaluator.release()

    @property
    def has_run_for_real(self) -> bool:
        return bool(self._answered or self._guessed)

    def notes(self, inputs: str) -> list[str]:
        if not self._answered:
            return []
        return [
            f"The model's course depends on tensor values, at {listing(self._answered, 3)}. It ran for "
            f"real that far, on {inputs}, and the figures are those of the one path that was seen."
        ]

    def gaps(self) -> list[str]:
        gaps = [
            f"The model's course depends on tensor values, at {place}, and {reason}. Zeros stood in for "
            "them. Count at a smaller size, or in blocks with --block."
            for place, reason in list(self._guessed.items())[:1]
        ]
        if self._escaped:
            gaps.append(
                f"Values leave PyTorch for NumPy at {listing(self._escaped, 3)}, where work cannot be "
                "counted. Write that step in PyTorch, or count the part before it with --method."
            )
        return [*gaps, self.halt] if self.halt else gaps

    def _compute(self, values: Sequence[Value]) -> list[torch.Tensor]:
        views = [value.view for value in values]
        try:
            tensors = self.evaluator.compute(views)
        except UnavailableError as error:
            if self._guesses < 10:
                self._guessed.setdefault(self._place(), str(error))
            self._guesses += 1
            self.has_guessed_sizes |= (
                views[0].layout.dtype is not torch.bool or prod(views[0].layout.shape) > 1
            )
            needed = sum(prod(view.layout.shape) * 8 for view in views) * MEMORY_MARGIN
            if self._guesses > MOST_GUESSES or needed > free_bytes() or views[0].layout.dtype in QUANTISED:
                raise self.stop("it cannot go on without real values") from None
            with Untraced():
                return [stand_in(view.layout) for view in views]
        if len(self._answered) < 100 and any(view.contents.varying for view in views):
            self._answered[self._place()] = None
        return tensors

    def _place(self) -> str:
        return place_now() or ".".join(self.scopes.current()) or "the top module"

    def _note_reading(self, value: Value) -> None:
        """Python has read these values, so whatever made them is work and no weight preparation."""
        self.add_node("item", op.Copy(), [value.tensor], [])
        if (stored := value.tensor.stored) and not stored.learned:
            self.nodes[-1].roles = [Role.QUANTISER if stored.category else Role.LITERAL]

    def values_of(self, tensor: torch.Tensor) -> torch.Tensor:
        with Untraced():
            value = self.value_of(tensor)
        self._note_reading(value)
        return self._compute([value])[0]

    def list_of(self, tensor: torch.Tensor) -> Any:
        real = self.values_of(tensor)
        with Untraced():
            return real.tolist()

    def array_of(self, tensor: torch.Tensor) -> Any:
        if self.value_of(tensor).view.contents.varying:
            self._escaped[self._place()] = None
        return as_array(self.values_of(tensor)).copy()

    def truth_of(self, tensor: torch.Tensor) -> bool:
        """A check that can only raise is no branch, and needs no real run."""
        value = self.value_of(tensor)
        if value.view.contents.varying and (answer := answer_that_avoids_raising()) is not None:
            return answer
        return bool(self.number_of(tensor))

    def number_of(self, tensor: torch.Tensor) -> Any:
        real = self.values_of(tensor)
        with Untraced():
            return real.item()

    def run_for_real(self, plan: Plan, values: Sequence[Value], given: Any) -> Any:
        """Record a call whose results only real operands can tell."""
        operands = self._compute(values)
        with Untraced():
            operands = [operand.clone() for operand in operands]
            try:
                returned = plan.run(operands, self.steps)
            except NotImplementedError:
                name = plan.operator.qualified_name
                self.add_node(name, op.Unknown(NO_RULE), [value.tensor for value in values], [])
                raise self.stop(
                    f"{name} cannot run on the CPU, and no rule gives its output shapes"
                ) from None
            plan.learn_from(operands, returned)
        if plan.does_nothing:
            for value in values:
                self._note_reading(value)
        outputs = self.record(plan, values, given)
        if not self._guessed:
            with Untraced():
                for result, shadow, real in zip(
                    plan.results, tensors_in(outputs), tensors_in(returned), strict=False
                ):
                    if result.alias < 0 and real.dtype not in QUANTISED:
                        contents = self.value_of(shadow).view.contents
                        self.evaluator.keep(contents, flattened(real, result.layout, operands))
        return outputs
