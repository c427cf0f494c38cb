"""What each operator does, as the graph's records. An operator that is not here is decomposed, or unknown."""

from nncomplexity.frontends.torch.rules import (
    convolutions,
    matrices,
    movement,
    recurrent,
    spatial,
    statistics,
)
from nncomplexity.frontends.torch.rules.call import RULES, Call, Operand, Rule
from nncomplexity.frontends.torch.rules.elementwise import arithmetic

__all__ = [
    "RULES",
    "Call",
    "Operand",
    "Rule",
    "arithmetic",
    "convolutions",
    "matrices",
    "movement",
    "recurrent",
    "spatial",
    "statistics",
]
