"""The graph: its nodes, the table of its ops, and constructors that simplify."""

from . import algebra, node

# A node's operators simplify too, though the algebra is built on nodes.
node.Node.pointwise = staticmethod(algebra.apply)
