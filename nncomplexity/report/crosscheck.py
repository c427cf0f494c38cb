"""The result of a cross-check, as plain data."""

from msgspec import Struct


class Reason(Struct, frozen=True):
    macs: int
    """What this adds to our count on the way to fvcore's."""
    text: str


class OperatorCheck(Struct, frozen=True):
    operator: str
    ours: int
    fvcore: int
    reasons: list[Reason]

    @property
    def unexplained(self) -> int:
        return self.fvcore - self.ours - sum(reason.macs for reason in self.reasons)


class CrossCheck(Struct, frozen=True, kw_only=True):
    """Both counts are of one call of the whole model at `input_shapes`, with dense weights."""

    convention: str
    input_shapes: dict[str, tuple[int, ...]]
    is_reduced: bool
    """The shapes are smaller than the report's, because fvcore runs the model for real."""
    operators: list[OperatorCheck] = []
    failure: str | None = None
    """Why there is no count by fvcore."""

    @property
    def ours(self) -> int:
        return sum(each.ours for each in self.operators)

    @property
    def fvcore(self) -> int:
        return sum(each.fvcore for each in self.operators)

    @property
    def gaps(self) -> list[str]:
        return [f"There is no cross-check: {self.failure}."] if self.failure else []
