"""What each operator does, as the graph's records. An operator that is not here is decomposed, or unknown."""

from nncomplexity.frontends.torch.rules import (  # noqa: F401  (each module fills RULES)
    convolutions,
    matrices,
    movement,
    recurrent,
    spatial,
    statistics,
)
from nncomplexity.frontends.torch.rules.call import RULES, Operand, Rule, TorchCall
from nncomplexity.frontends.torch.rules.elementwise import arithmetic

__all__ = ["RULES", "Operand", "Rule", "TorchCall", "arithmetic"]
