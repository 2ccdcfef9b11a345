"""Building the rolled graph, one step of the plan at a time."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence

import numpy as np

from ...ir.algebra import assemble, construct, rebuild, scatter, take
from ...ir.loop import Access, Body, scan
from ...ir.node import Node, constant, contents, variable
from ...ir.strides import Layout, Shape, positions, row_major
from ...ir.views import broadcast, extend, view
from .batching import batched
from .stages import Step
from .tiles import MIN_PASSES, Form, Input, Instruction, Tile, Tiling, form_of, source_of

# An array, and the offset at which a value lies in it.
_Place = tuple[Node, int]


def _varying(entry: Input) -> tuple[list[int], Shape, Shape]:
    """The axes along which an input is not merely repeated, with their lengths and strides."""
    axes = [axis for axis, stride in enumerate(entry.strides) if stride]
    return axes, tuple(entry.shape[a] for a in axes), tuple(entry.strides[a] for a in axes)


def _stacked(entry: Input, constants: Sequence[Node]) -> np.ndarray:
    first = tuple(slice(None) if stride else 0 for stride in entry.strides)
    return np.array([contents(node)[first] for node in constants])


def _is_shared(nodes: Sequence[Node]) -> bool:
    return all(node is nodes[0] for node in nodes)


def _filled(
    form: Form, inputs: Sequence[Node], make: Callable[[Instruction, list[Node]], Node]
) -> list[Node]:
    """The value of each entry."""
    values, given = list[Node](), iter(inputs)
    for entry in form:
        if isinstance(entry, Instruction):
            values.append(make(entry, [values[i] for i in entry.args]))
        else:
            values.append(next(given) if isinstance(entry, Input) else entry)
    return values


def _inputs(form: Form) -> list[Input]:
    return [entry for entry in form if isinstance(entry, Input)]


class _Pool:
    """Arrays, and room for results, one after another."""

    def __init__(self) -> None:
        self._starts: dict[Node, int] = {}
        self.size = 0

    def room(self, size: int) -> int:
        self.size += size
        return self.size - size

    def offset(self, place: _Place) -> int:
        array, offset = place
        if array not in self._starts:
            self._starts[array] = self.room(array.size)
        return self._starts[array] + offset

    @property
    def joined(self) -> Node:
        pieces = ((x, Layout(row_major(x.shape), start)) for x, start in self._starts.items())
        return assemble(pieces, (self.size,))


class Rewriting:
    """Knows where the value of each tile that has been added lies in the new graph."""

    def __init__(self, tiling: Tiling) -> None:
        self._uses = tiling.uses
        self._places: dict[Node, _Place] = {}
        self._rolled: set[Node] = set()

    def _place(self, node: Node) -> _Place:
        source = source_of(node)
        array, offset = self._places.get(source, (source, 0))
        return array, offset if source is node else offset + node.attr.offset

    def value(self, node: Node) -> Node:
        source = source_of(node)
        if source not in self._places:
            return node
        array, offset = self._place(node)
        strides = row_major(node.shape) if source is node else node.attr.strides
        return view(array, node.shape, Layout(strides, offset))

    def add(self, step: Step) -> None:
        if step.way == "scan":
            return self._add_scan(step.passes)
        tiles = [tile for (tile,) in step.passes]
        if step.way == "vector":
            return self._add_vector(tiles)
        for node in (node for tile in tiles for node in tile.nodes):
            if not self._places.keys().isdisjoint(map(source_of, node.args)):
                wide = node.op == "assemble" and len(node.args) >= MIN_PASSES
                new = self._gathered(node) if wide else rebuild(node, [*map(self.value, node.args)])
                self._places[node] = new, 0

    def _gathered(self, node: Node) -> Node:
        """An assembly, with all the pieces that lie in one rolled array taken as one."""
        pieces, groups = [], defaultdict(list)
        for arg, (strides, target) in zip(node.args, node.attr):
            array, offset = self._place(arg)
            if array in self._rolled:
                steps = row_major(arg.shape) if source_of(arg) is arg else arg.attr.strides
                groups[array, arg.shape, steps, strides].append((offset, target))
            else:
                pieces.append((self.value(arg), Layout(strides, target)))
        total = assemble(pieces, node.shape)
        for (array, shape, *steps), pairs in groups.items():
            sources, targets = (
                np.add.outer(starts, positions(shape, Layout(strides, 0)))
                for starts, strides in zip(zip(*pairs), steps)
            )
            total = total + scatter(take(array, sources), targets, node.shape)
        return total

    def _column(self, entry: Input, nodes: Sequence[Node]) -> Node:
        """One input of many tiles, along a new first axis."""
        (axes, shape, strides), whole = _varying(entry), (len(nodes), *entry.shape)
        if _is_shared(nodes):
            return broadcast(self.value(nodes[0]), whole)
        if entry.stage:
            pool = _Pool()
            starts = [pool.offset(self._place(node)) for node in nodes]
            column = take(pool.joined, np.add.outer(starts, positions(shape, Layout(strides, 0))))
        else:
            column = constant(_stacked(entry, nodes))
        return extend(column, [0, *(axis + 1 for axis in axes)], whole)

    def _add_vector(self, tiles: Sequence[Tile]) -> None:
        form, columns = tiles[0].form, zip(*(tile.inputs for tile in tiles))
        result = _filled(form, [*map(self._column, _inputs(form), columns)], batched)[-1]
        self._rolled.add(result)
        for i, tile in enumerate(tiles):
            self._places[tile.nodes[-1]] = result, i * tile.nodes[-1].size

    def _add_scan(self, passes: Sequence[Sequence[Tile]]) -> None:
        memory, written, order = _Pool(), dict[Node, int](), []
        kinds: dict[tuple[Form, tuple[int, ...]], tuple[int, list[list[Node]]]] = {}
        for tiles in passes:
            nodes = [node for tile in tiles for node in tile.nodes]
            form, inputs, entries = form_of(nodes)
            own = Counter([source_of(arg) for node in nodes for arg in node.args])
            results = [x for tile in tiles if own[x := tile.nodes[-1]] < self._uses[x]]
            key = form, tuple([entries[result] for result in results])
            number, rows = kinds.setdefault(key, (len(kinds), []))
            order.append(number)
            rows.append(inputs + results)
            for result in results:
                written[result] = memory.room(result.size)

        def offset(node: Node) -> int:
            if (source := source_of(node)) not in written:
                return memory.offset(self._place(node))
            return written[source] + (0 if source is node else node.attr.offset)

        data: list[Node] = []
        bodies = [_body(*key, rows, offset, data) for key, (_, rows) in kinds.items()]
        array = scan([memory.joined, *data], bodies, np.array(order))
        self._rolled.add(array)
        self._places.update({node: (array, start) for node, start in written.items()})


def _body(
    form: Form,
    results: Sequence[int],
    rows: Sequence[Sequence[Node]],
    offset: Callable[[Node], int],
    data: list[Node],
) -> Body:
    """Each row holds a pass's inputs and then its results. Constants that vary join ``data``."""
    columns, reads, inputs = list(zip(*rows)), [], []
    for entry, nodes in zip(_inputs(form), columns):
        if not entry.stage and _is_shared(nodes):
            inputs.append(nodes[0])
            continue
        axes, shape, strides = _varying(entry)
        read = variable(f"input {len(inputs)}", shape)
        if entry.stage:
            reads.append(Access(read, 0, strides, constant([*map(offset, nodes)])))
        else:
            data.append(constant(_stacked(entry, nodes)))
            starts = constant(read.size * np.arange(len(nodes)))
            reads.append(Access(read, len(data), row_major(shape), starts))
        inputs.append(extend(read, axes, entry.shape))
    values = _filled(form, inputs, lambda x, args: construct(x.op, x.shape, args, x.attr))
    writes = (
        Access(values[i], 0, row_major(values[i].shape), constant([*map(offset, nodes)]))
        for i, nodes in zip(results, columns[len(inputs) :])
    )
    return Body(tuple(reads), tuple(writes))
