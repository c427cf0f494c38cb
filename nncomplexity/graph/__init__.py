"""The one framework-neutral graph that every front end builds and every counter reads."""

from nncomplexity.graph.structure import Body, Branch, Graph, Loop, Node, Role, every_node
from nncomplexity.graph.tensors import ElementType, Shape, Stored, Tensor, shape_text

__all__ = [
    "Body",
    "Branch",
    "ElementType",
    "Graph",
    "Loop",
    "Node",
    "Role",
    "Shape",
    "Stored",
    "Tensor",
    "every_node",
    "shape_text",
]
