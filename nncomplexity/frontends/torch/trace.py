"""Sees each operator that reaches the dispatcher, and has it recorded without running it."""

from collections.abc import Sequence
from typing import Any

from nncomplexity.frontends.torch import private
from nncomplexity.frontends.torch.holdings import Holdings
from nncomplexity.frontends.torch.layouts import QUANTISED, freeze
from nncomplexity.frontends.torch.operators import Operator, operator_of
from nncomplexity.frontends.torch.plans import NO_RULE, NeedsRealRunError, Plan
from nncomplexity.frontends.torch.questions import Questions
from nncomplexity.frontends.torch.rewrites import Rewrite, rewrite_for
from nncomplexity.frontends.torch.shadow import Value
from nncomplexity.frontends.torch.values import UnavailableError, flattened, tensors_in
from nncomplexity.frontends.torch.wrappers import is_left_to_its_class
from nncomplexity.graph import operations as op
from nncomplexity.graph import shape_text


class Tracer(Questions):
    """One run of one model."""

    def __init__(self, holdings: Holdings, plans: dict[Any, Plan]) -> None:
        super().__init__(holdings)
        self.failed_call: tuple[BaseException, str] | None = None
        self.failed_operands: Sequence[Value] = ()
        self.has_run_for_real = False
        self._plans = plans
        self._operators: dict[int, tuple[Operator, Rewrite | None]] = {}

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if is_left_to_its_class(types, args, self.holdings.wrappers):
            return NotImplemented
        if id(func) not in self._operators:
            if private.is_higher_order(func):
                raise self.stop(f"{func.name()} runs functions of its own, which cannot be followed")
            self._operators[id(func)] = (operator_of(func), rewrite_for(operator_of(func)))
        operator, rewrite = self._operators[id(func)]
        returned = NotImplemented
        if (rewrite or operator.expand) and not operator.has_users_rule():
            if rewrite:
                returned = rewrite(self, operator, args)
            if returned is NotImplemented and operator.expand:
                with self:
                    returned = operator.expand(*args, **(kwargs or {}))
        return self.call(operator, args, kwargs) if returned is NotImplemented else returned

    def call(self, operator: Operator, args: Any, kwargs: Any = None) -> Any:
        """Trace the operator as it is."""
        values: list[Value] = []
        arguments = freeze(args, self.value_of, values)
        keywords = freeze(kwargs.items(), self.value_of, values) if kwargs else ()
        key = (operator, arguments, keywords)
        plan = self._plans.get(key)
        if plan is None:
            plan = Plan(operator, arguments, keywords, [value.view.layout for value in values])
            try:
                plan.work_out()
            except NeedsRealRunError:
                return self._run_for_real(plan, values, (args, kwargs))
            except Exception as error:
                if plan.is_at_fault(error):
                    raise self.refuse(error) from None
                self.failed_operands = values
                shapes = ", ".join(shape_text(value.view.layout.shape) for value in values[:4])
                where = ".".join(self.scopes.current())
                self.failed_call = (error, f"{operator.name}{f' in {where}' if where else ''} on {shapes}")
                raise
            self._plans[key] = plan
        try:
            return self.record(plan, values, (args, kwargs))
        except Exception as error:  # PyTorch has accepted the call, so the fault is not the model's.
            raise self.refuse(error) from None

    def _run_for_real(self, plan: Plan, values: Sequence[Value], given: Any) -> Any:
        """Record a call whose results only real operands can tell."""
        name, is_varying = plan.operator.qualified_name, any(each.view.contents.varying for each in values)
        self.has_run_for_real |= is_varying
        if is_varying and plan.operator.reads_values:
            self.add_gap(f"{name} gives a result that depends on values, and only one example was counted")
        try:
            operands = self.evaluator.compute([value.view for value in values])
            with private.Untraced():
                operands = [operand.clone() for operand in operands]
                returned = plan.run(operands, self.steps)
                plan.learn_from(operands, returned)
        except (UnavailableError, NotImplementedError) as error:
            self.add_node(name, op.Unknown(NO_RULE), [value.tensor for value in values], [])
            reason = error if isinstance(error, UnavailableError) else "it cannot run on the CPU"
            raise self.stop(f"no rule gives the output shapes of {name}, and {reason}") from None
        for value in values if plan.does_nothing else ():
            self.note_reading(value)
        outputs = self.record(plan, values, given)
        with private.Untraced():
            for result, shadow, real in zip(
                plan.results, tensors_in(outputs), tensors_in(returned), strict=False
            ):
                if result.alias < 0 and real.dtype not in QUANTISED:
                    contents = self.value_of(shadow).view.contents
                    self.evaluator.keep(contents, flattened(real, result.layout, operands))
        return outputs
