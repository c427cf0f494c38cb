"""What the model's code gets when it asks for values: `if x.max() > 1`, `.item()`, `.tolist()`, `.numpy()`.

Constants are computed. The data never is: its values are unknown numbers until one decides something.
"""

import itertools
import math
import sys
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import torch

from nncomplexity.frontends.torch import private, purposes
from nncomplexity.frontends.torch.bytecode import position_of
from nncomplexity.frontends.torch.decisions import Decisions
from nncomplexity.frontends.torch.holdings import Holdings
from nncomplexity.frontends.torch.layouts import dense
from nncomplexity.frontends.torch.numbers import UnknownNumber
from nncomplexity.frontends.torch.purposes import Purpose
from nncomplexity.frontends.torch.shadow import Value
from nncomplexity.frontends.torch.source_lines import answer_that_avoids_raising, is_users
from nncomplexity.frontends.torch.streams import Streams
from nncomplexity.frontends.torch.symbols import Symbols, nested
from nncomplexity.frontends.torch.terms import SMALL
from nncomplexity.frontends.torch.values import Evaluator, UnavailableError, as_array, pending_elements
from nncomplexity.frontends.unknowns import Term, linear_form
from nncomplexity.graph import Role
from nncomplexity.graph import operations as op

FEW_VALUES = 16
"""A whole number with no more values is simply given each in turn."""
LONGEST_LIST = 4096
"""The numbers of a longer list are not told apart."""
QUICKLY_COMPUTED = 1 << 24
"""Elements. A constant that takes more, as in a decoder of stored latents, is computed only if it decides."""
IN_NUMPY = (
    "values leave PyTorch for NumPy, where work cannot be counted. "
    "Write that step in PyTorch, or count the part before it with --method"
)
LOST = (
    "a value of the data goes where it cannot be followed, and may decide something there. "
    "Keep it in a tensor, or only compare it"
)


class Questions(Decisions):
    def __init__(self, holdings: Holdings) -> None:
        super().__init__(holdings)
        self.evaluator = Evaluator()
        self.has_stand_ins = False
        """The model's code holds something of ours in place of values, so a failure need not be its own."""
        self.has_guessed_size = self.reads_values = False
        self._bulk: dict[Term, Any] = {}
        """The numbers that each stand for all values of a long list."""
        self._last_request: Any = None
        self.streams = Streams()
        self._arrays: list[Term] = []
        self._coded: list[Term] = []

    def finish(self) -> None:
        super().finish()
        self.evaluator.release()

    def is_unknown(self, tensor: torch.Tensor) -> bool:
        view, left = self.view_of(tensor), self.inherited.get(id(tensor))
        return type(tensor) is UnknownNumber or (
            view.contents.varying if view else bool(left and not left.load)
        )

    def note_reading(self, value: Value) -> None:
        """Python has read these values, so whatever made them is work and no weight preparation."""
        self.add_node("item", op.Copy(), [value.tensor], [])
        if (stored := value.tensor.stored) and not stored.learned:
            self.nodes[-1].roles = [Role.QUANTISER if stored.category else Role.LITERAL]

    def _read_out(self, tensor: torch.Tensor) -> Any:
        """The real tensor of a constant, or else the term of any of the tensor's values."""
        if type(tensor) is UnknownNumber:
            return tensor.nn_term
        with private.Untraced():
            value = self.value_of(tensor)
        self.note_reading(value)
        if not value.view.contents.varying:
            try:
                return self.evaluator.compute([value.view])[0]
            except UnavailableError as error:
                self.add_gap(f"Python reads values that do not depend on the input, and {error}")
        term = self.terms.of(value.view)
        if isinstance(term, Term):
            self.note_source(term, value.tensor)
            return term
        return Term(isinstance(term, int), (term, term))

    def term_of(self, tensor: torch.Tensor) -> Any:
        """Of a tensor with one element. A plain number for a constant."""
        found = self._read_out(tensor)
        with private.Untraced():
            return found if isinstance(found, Term) else found.item()

    def number_for(self, term: Any) -> Any:
        if not isinstance(term, Term):
            return term
        number = private.without_data(UnknownNumber, (), (), torch.int64 if term.is_whole else torch.float32)
        number.nn_term, number.nn_latest = term, self.lessons.latest
        self.has_stand_ins = True
        return number

    def number(self, operation: str, parts: Sequence[Any]) -> Any:
        bulk = next((self._bulk[each] for each in parts if type(each) is Term and each in self._bulk), None)
        return self.number_for(self.knowledge.apply(operation, *parts)) if bulk is None else bulk

    def function_of(self, tensors: Sequence[torch.Tensor], is_whole: bool) -> Any:
        sources = self.sources_of(map(self.term_of, tensors))
        return self.number_for(Term(is_whole, sources=frozenset(sources)))

    def number_of(self, tensor: torch.Tensor) -> Any:
        view = self.view_of(tensor)
        with private.Untraced():
            if tensor.numel() != 1:
                raise RuntimeError(f"a Tensor with {tensor.numel()} elements cannot be converted to Scalar")
        if view and not view.contents.varying and pending_elements(view) > QUICKLY_COMPUTED:
            self.note_reading(self.value_of(tensor))
            known = partial(self.evaluator.number, view)
            return self.number_for(Term(not view.layout.dtype.is_floating_point, known=known))
        return self.number_for(self.term_of(tensor))

    def truth_of(self, tensor: torch.Tensor) -> bool:
        if type(tensor) is not UnknownNumber and math.prod(self.value_of(tensor).view.layout.shape) != 1:
            raise RuntimeError("Boolean value of Tensor with more or less than one value is ambiguous")
        harmless = answer_that_avoids_raising() if self.is_unknown(tensor) else None
        if harmless is not None and type(tensor) is not UnknownNumber:
            term = self.terms.of(self.value_of(tensor).view)
        else:
            term = self.term_of(tensor)
        if not isinstance(term, Term):
            return bool(term)
        if harmless is not None and not term.is_known:  # A check that can only raise is no branch.
            return harmless if term in self._bulk or self.knowledge.assume(term, harmless) else not harmless
        if term in self._bulk:
            return bool(self._from_bulk(term, 0))
        self.reads_values |= not term.is_known
        return bool(self.ask(term, partial(self.knowledge.truth, term)))

    def _from_bulk(self, term: Term, stand_in: Any) -> Any:
        frame = purposes.asking_frame()
        if purposes.purpose_of(frame) is not Purpose.CODER and not purposes.is_coder(frame):
            self.add_gap("one of many values that were read at once decides something. Keep them in a tensor")
        elif term not in self._coded:
            self._coded.append(term)
        return stand_in

    def plain_number(self, tensor: torch.Tensor, conversion: str = "") -> Any:
        """For native code, which takes no stand-in. `conversion` is `trunc` where it wants an integer."""
        term = self.term_of(tensor)
        if not isinstance(term, Term):
            return term
        if term in self._bulk and self._coded[-1:] == [term]:  # A coder asks for millions.
            frame = sys._getframe(2)
            if (frame.f_code, frame.f_lasti) == self._last_request:
                return 0
        frame, (function, args) = purposes.asking_frame(), purposes.torch_call()
        whole = self.knowledge.apply("trunc", term) if conversion == "trunc" and not term.is_whole else term
        low, high = self.knowledge.span(whole)
        stand_in = int(min(max(0, low), high)) if whole.is_whole else min(max(1.0, low), high)
        stand_in, purpose = self.streams.lengths.get(term, stand_in), purposes.purpose_of(frame)
        if function:
            part = purposes.slice_with(tensor, args[1]) if function in ("getitem", "setitem") else None
            if part and (end := self._end_of(part, tensor)) is not None:
                return end
            is_position = function in ("getitem", "setitem") and not part and tensor.dtype is not torch.bool
            is_operand = purposes.AS_OPERAND.fullmatch(function) and not _is_size(tensor, args)
            purpose = Purpose.OPERAND if is_position or is_operand else Purpose.SIZE
        if not function and purpose in (Purpose.SIZE, Purpose.OTHER) and not self._has_few_values(whole):
            self._learn_conversions(frame)
        if term.is_known:
            if purpose in (Purpose.SIZE, Purpose.OTHER):
                self.asked.append(term)
            return self.knowledge.value_of(term)
        if purpose is Purpose.OPERAND:
            self.reads_values = True
            self.operands += self.sources_of([term]) if function != "setitem" else []
            return stand_in
        if term in self._bulk:
            self._last_request = (frame.f_code, frame.f_lasti) if purpose is Purpose.CODER else None
            return self._from_bulk(term, stand_in)
        if purpose in (Purpose.CODER, Purpose.LOG):
            self._coded += [term] * (purpose is Purpose.CODER)
            return stand_in
        self.reads_values = True
        if not whole.is_whole:
            self.add_gap(LOST)
            return stand_in
        self.has_guessed_size |= purpose is Purpose.SIZE and not self.knowledge.can_evaluate(whole)
        return self.whole_number(whole, purpose is Purpose.SIZE)

    def _has_few_values(self, term: Term) -> bool:
        return term not in self._bulk and not term.is_known and self.knowledge.count(term) <= FEW_VALUES

    def _learn_conversions(self, frame: Any) -> None:
        """If `float`, `int` or `math` asks, the next run has versions that hand an unknown number on."""
        listing, position = position_of(frame)
        is_new = (
            self.can_restart
            and is_users(frame)
            and self.lessons.replacements.add_conversions(frame.f_globals, listing.names_before(position))
        )
        if is_new:
            raise self.restart()

    def _end_of(self, part: slice, tensor: torch.Tensor) -> int | None:
        """An end of a slice. None if it is a size like any other."""
        start, stop = (
            self.term_of(end) if isinstance(end, torch.Tensor) else end for end in (part.start, part.stop)
        )
        if not isinstance(start, Term):
            is_open = self.knowledge.span(stop)[1] == math.inf and not stop.is_known
            return sys.maxsize * self.most(stop) if is_open else None
        if isinstance(stop, Term) and linear_form(start)[:2] == linear_form(stop)[:2]:
            self.operands += self.sources_of([start])  # A window of fixed length, wherever it lies.
            self.reads_values = True
            return 0 if tensor is part.start else int(linear_form(stop)[2] - linear_form(start)[2])
        if tensor is not part.start or self.knowledge.can_evaluate(start):
            return None
        if isinstance(stop, Term):
            self.add_gap("values of the data give both ends of a slice. Write it as `start : start + length`")
        return int(max(self.knowledge.span(start)[0], 0))

    def text_of(self, number: UnknownNumber, spec: str) -> str:
        """A name may be built from it, as in `getattr(self, f"expert{index}")`."""
        term = number.nn_term
        if term.is_known:
            is_periodic = self.knowledge.span(term)[1] < math.inf
            self.asked += [term] * is_periodic
            return format(self.knowledge.value_of(term), spec)
        if self.is_running and self._has_few_values(term):
            return format(self.whole_number(term, is_size=False), spec)
        if term in self.streams.lengths:
            return format(self.streams.lengths[term], spec)
        return format(math.nan, spec if not term.is_whole else "")

    def _any_of(self, term: Term) -> Any:
        bulk = Term(term.is_whole, self.knowledge.span(term), term.sources)
        self._bulk[bulk] = self.number_for(bulk)
        return self._bulk[bulk]

    def list_of(self, tensor: torch.Tensor) -> Any:
        found = self._read_out(tensor)
        with private.Untraced():
            shape = tuple(tensor.shape)
            if not isinstance(found, Term):
                return found.tolist()
        self.streams.expect(self)
        if math.prod(shape) > (SMALL if purposes.is_coders_call(purposes.asking_frame()) else LONGEST_LIST):
            bulk = self._any_of(found)
            return nested(shape, lambda count: [bulk] * count)
        positions, span = itertools.count(), self.knowledge.span(found)

        def element() -> Any:
            make = partial(Term, found.is_whole, span, found.sources)
            is_single = math.prod(shape) == 1
            return self.number_for(
                found if is_single else self.knowledge.variable((found, next(positions)), make)
            )

        return nested(shape, lambda count: [element() for _ in range(count)])

    def array_of(self, tensor: torch.Tensor, may_be_number: bool = True) -> Any:
        found = self._read_out(tensor)
        if not isinstance(found, Term):
            return as_array(found).copy()
        with private.Untraced():
            shape, dtype = tuple(tensor.shape), as_array(torch.zeros((), dtype=tensor.dtype)).dtype
        if may_be_number and not shape:
            return self.number_for(found)
        self.has_stand_ins = True
        is_coded = purposes.is_coders_call(purposes.asking_frame())
        if dtype.kind not in "iu" and not is_coded:
            self.add_gap(IN_NUMPY)
            return np.zeros(shape, dtype)
        self.streams.expect(self)
        (self._coded if is_coded else self._arrays).append(found)
        symbols = (np.zeros if dtype.kind in "iu" else np.ones)(shape, dtype).view(Symbols)
        symbols.element, symbols.escape = self._any_of(found), partial(self.add_gap, IN_NUMPY)
        return symbols

    def adopt_literal(self, tensor: torch.Tensor) -> torch.Tensor:
        """What is made from unknown numbers, or comes back from a coder, depends on the data too."""
        with private.Untraced():
            layout = dense(tuple(tensor.shape), tensor.dtype)
        comes_back = math.prod(layout.shape) > SMALL and (self._coded or self._arrays)
        if not self.operands and not comes_back:
            return super().adopt_literal(tensor)
        if not self.operands and not self._coded:
            self.add_gap(IN_NUMPY)
        sources, self.operands = self.operands or self.sources_of(self._coded + self._arrays), []
        self.reads_values = True
        return self.shadow_of(*self.unknown_values("tensor", op.Indexing(), sources, [layout]))

    def _adopt(self, tensor: torch.Tensor) -> Value:
        if type(tensor) is not UnknownNumber:
            return super()._adopt(tensor)
        term = tensor.nn_term
        layout = dense((), torch.int64 if term.is_whole else torch.float32)
        self.reads_values |= not term.is_known
        (value,) = self.unknown_values("number", op.Indexing(), self.sources_of([term]), [layout])
        self.terms.given[value.view.contents] = term
        return value


def _is_size(tensor: torch.Tensor, args: Sequence[Any]) -> bool:
    """Whether the number stands in a shape, as in `torch.full((n, 3), 1)`."""
    shapes = (each for each in args[:2] if isinstance(each, tuple | torch.Size))
    return any(part is tensor for shape in shapes for part in shape)
