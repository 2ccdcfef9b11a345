"""Cutting a graph into tiles, and telling which of them do the same to different inputs."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

from ...ir.node import Node
from ...ir.strides import Shape, row_major

# Fewer passes than this are no loop.
MIN_PASSES = 12
# A higher tree is a recurrence of which only the end is read, so it is cut at every node.
MAX_HEIGHT = 24


class Input(NamedTuple):
    """A place for a constant or another tile's result. Of a constant, only zero strides matter."""

    stage: int
    shape: Shape
    strides: Shape


class Instruction(NamedTuple):
    """Its ``args`` number earlier entries of its form."""

    op: str
    shape: Shape
    attr: Any
    args: tuple[int, ...]


# What some nodes compute, whatever their inputs. A node among the entries must be that very one.
Form = tuple[Input | Instruction | Node, ...]


def source_of(node: Node) -> Node:
    """What a node shows, if it is a view that needs no memory of its own."""
    return node.args[0] if node.op == "view" and node.args[0].op != "view" else node


def form_of(nodes: Sequence[Node]) -> tuple[Form, list[Node], dict[Node, int]]:
    """With the nodes that fill its inputs, and the entry of each of ``nodes``."""
    entries: list[Any] = []
    inputs: list[Node] = []
    known: dict[Node, int] = {}

    def number(entry: Any) -> int:
        entries.append(entry)
        return len(entries) - 1

    def entry_of(arg: Node) -> int:
        if arg in known:
            return known[arg]
        source = source_of(arg)
        if source in known and source not in outside:
            known[arg] = number(Instruction("view", arg.shape, arg.attr, (known[source],)))
            return known[arg]
        inputs.append(arg)
        strides = row_major(arg.shape) if source is arg else arg.attr.strides
        # Data may be equal by chance, which must not make another form.
        if not arg.stage:
            return number(Input(0, arg.shape, tuple([min(x, 1) for x in strides])))
        outside.add(arg)
        known[arg] = number(Input(arg.stage, arg.shape, strides))
        return known[arg]

    outside: set[Node] = set()
    for node in nodes:
        if node.op == "polygamma":  # whose code depends on its order
            args = [number(node.args[0]), entry_of(node.args[1])]
        else:
            args = [entry_of(arg) for arg in node.args]
        known[node] = number(Instruction(node.op, node.shape, node.attr, tuple(args)))
    return tuple(entries), inputs, known


def _stays(node: Node) -> bool:
    """Later passes look for these in the graph itself, or at what their arguments are."""
    return node.op in ("hold", "foreign", "scan") or (node.op == "pow" and node.is_stepwise)


class Tile:
    """``nodes`` end in the one whose value others read. Tiles of one form have one ``kind``."""

    __slots__ = ("nodes", "form", "kind", "inputs", "stays", "producers", "users")

    def __init__(self, nodes: list[Node], kinds: dict[Form, tuple[int, Form]]) -> None:
        form, self.inputs, _ = form_of(nodes)
        self.kind, self.form = kinds.setdefault(form, (len(kinds), form))
        self.nodes, self.stays = nodes, _stays(nodes[-1])
        self.producers: list[Tile] = []
        self.users: list[Tile] = []


class Tiling:
    """``tiles`` come after those that they read. ``uses`` counts the readers of each node."""

    def __init__(self, outputs: Sequence[Node], order: Sequence[Node]) -> None:
        sources = {
            node: [source_of(arg) for arg in node.args]
            for node in order
            if node.stage and node.args and source_of(node) is node
        }
        self.uses = uses = Counter(map(source_of, outputs))
        for args in sources.values():
            uses.update(args)
        heights: dict[Node, int] = {}
        trees: dict[Node, list[Node]] = {}
        for node, args in sources.items():
            tree, height = list[Node](), 0
            for arg in args if len(args) < MIN_PASSES and not _stays(node) else ():
                if arg in trees and uses[arg] == 1 and arg.stage == node.stage and not _stays(arg):
                    height = max(height, heights[arg])
                    tree += trees.pop(arg) if heights[arg] <= MAX_HEIGHT else ()
            trees[node], heights[node] = [*tree, node], height + 1
        kinds: dict[Form, tuple[int, Form]] = {}
        tiles = {root: Tile(nodes, kinds) for root, nodes in trees.items()}
        for tile in tiles.values():
            for source in dict.fromkeys(map(source_of, tile.inputs)):
                if source in tiles:
                    tile.producers.append(tiles[source])
                    tiles[source].users.append(tile)
        self.tiles = list(tiles.values())
