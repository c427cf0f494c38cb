"""What we know about an operator before we see its arguments."""

from collections.abc import Callable
from functools import cache
from typing import Any

import torch

from nncomplexity.frontends.custom import custom_rule
from nncomplexity.frontends.torch import private
from nncomplexity.frontends.torch.rules import RULES, Rule, arithmetic


class Operator:
    def __init__(self, overload: Any) -> None:
        schema = private.schema_of(overload)
        self.overload = overload
        self.qualified_name: str = schema.name
        namespace, _, name = self.qualified_name.partition("::")
        self.is_built_in = namespace in ("aten", "prim")
        if self.is_built_in and not name.endswith("__"):
            name = name.removesuffix("_")  # In place or not, the work is the same.
        self.name = name if self.is_built_in else self.qualified_name
        self.defaults = {each.name: each.default_value for each in schema.arguments}
        self.required = [each.name for each in schema.arguments if not each.has_default_value()]
        self.written = [
            each.name for each in schema.arguments if each.alias_info and each.alias_info.is_write
        ]
        self.takes_device = any(each.name == "device" and each.kwarg_only for each in schema.arguments)
        self.reads_values = not {torch.Tag.dynamic_output_shape, torch.Tag.data_dependent_output}.isdisjoint(
            overload.tags
        )
        self.is_random = torch.Tag.nondeterministic_seeded in overload.tags
        is_tagged = torch.Tag.pointwise in overload.tags or (
            name in ("max", "min") and "other" in self.defaults
        )
        self.is_pointwise = is_tagged and self.is_built_in and name != "clone" and not self.is_random
        self.rule: Rule | None = RULES.get(self.name) or RULES.get(self.name.removesuffix("_copy"))
        self.expand: Callable[..., Any] | None = None
        """For an operator without a rule: the same work in other operators."""
        if self.rule is None:
            self.expand = private.definition_of(overload)
        if self.rule is None and self.expand is None and self.is_built_in:
            if self.is_pointwise:
                self.rule = arithmetic
            else:
                self.expand = private.decomposition_of(overload)

    def has_users_rule(self) -> bool:
        return custom_rule(self.qualified_name) is not None


@cache
def operator_of(overload: Any) -> Operator:
    return Operator(overload)
