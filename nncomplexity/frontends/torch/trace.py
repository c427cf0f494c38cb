"""Sees each operator that reaches the dispatcher, and has it recorded without running it."""

from typing import Any

from nncomplexity.frontends.torch import private
from nncomplexity.frontends.torch.holdings import Holdings
from nncomplexity.frontends.torch.layouts import freeze
from nncomplexity.frontends.torch.operators import Operator, operator_of
from nncomplexity.frontends.torch.plans import NeedsRealRunError, Plan
from nncomplexity.frontends.torch.questions import Questions
from nncomplexity.frontends.torch.rewrites import Rewrite, rewrite_for
from nncomplexity.frontends.torch.shadow import Value
from nncomplexity.frontends.torch.wrappers import is_left_to_its_class
from nncomplexity.graph import shape_text


class Tracer(Questions):
    """One run of one model."""

    def __init__(self, holdings: Holdings, plans: dict[Any, Plan]) -> None:
        super().__init__(holdings)
        self.failed_call: tuple[BaseException, str] | None = None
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
                return self.run_for_real(plan, values, (args, kwargs))
            except Exception as error:
                if plan.is_at_fault(error):
                    raise self.refuse(error) from None
                shapes = ", ".join(shape_text(value.view.layout.shape) for value in values[:4])
                where = ".".join(self.scopes.current())
                self.failed_call = (error, f"{operator.name}{f' in {where}' if where else ''} on {shapes}")
                raise
            self._plans[key] = plan
        try:
            return self.record(plan, values, (args, kwargs))
        except Exception as error:  # PyTorch has accepted the call, so the fault is not the model's.
            raise self.refuse(error) from None
