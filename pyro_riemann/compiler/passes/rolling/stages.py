"""In what order tiles are computed, and which of them together."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Literal, NamedTuple

from .batching import is_batchable
from .tiles import MIN_PASSES, Tile

# A vector op must take this share of its kind's remaining tiles. With less, they are a recurrence.
_BATCH_SHARE = 1 / 16
# A scan must have this many times fewer nodes than it stands for.
_SCAN_SAVING = 3
# For fewer and longer passes, its bodies may have up to this many times the nodes of its tiles.
_BODY_GROWTH = 6


class Step(NamedTuple):
    """Each of the ``passes`` is a list of tiles."""

    way: Literal["plain", "vector", "scan"]
    passes: list[list[Tile]]


def _stages(tiles: Sequence[Tile]) -> list[list[Tile]]:
    """Runs of tiles, between those that stay or that serve a whole loop.

    The even ones hold the former, and the odd ones the latter.
    """

    def role(tile: Tile) -> tuple[int, bool]:
        return tile.kind, max(len(tile.users), len(tile.producers)) >= MIN_PASSES

    counts, numbers, stages = Counter(map(role, tiles)), dict[Tile, int](), defaultdict(list)
    for tile in tiles:
        divides = tile.stays or (role(tile)[1] and counts[role(tile)] < MIN_PASSES)
        earliest = max([numbers[x] for x in tile.producers], default=0)
        numbers[tile] = earliest + (earliest % 2 != divides)
        stages[numbers[tile]].append(tile)
    return [stages[number] for number in range(max(stages, default=-1) + 1)]


def _peeled(tiles: Sequence[Tile], backwards: bool) -> tuple[list[Step], list[Tile]]:
    """The steps that can be taken from one end without a scan, and the tiles that are left."""
    ranks = {tile: rank for rank, tile in enumerate(tiles)}
    waiting = {
        tile: sum([x in ranks for x in (tile.users if backwards else tile.producers)])
        for tile in tiles
    }
    left, ready = Counter(tile.kind for tile in tiles), defaultdict(list)
    for tile in tiles:
        if not waiting[tile]:
            ready[tile.kind].append(tile)

    def share(kind: int) -> float:
        group = ready[kind]
        enough = len(group) >= MIN_PASSES and is_batchable(group[0].form)
        return len(group) / left[kind] if enough else 0.0

    steps: list[Step] = []
    while ready:
        kinds = [kind for kind in ready if left[kind] < MIN_PASSES]
        if not kinds and share(best := max(ready, key=share)) < _BATCH_SHARE:
            break
        group = [tile for kind in kinds or [best] for tile in ready.pop(kind)]
        group.sort(key=ranks.__getitem__)
        steps.append(Step("plain" if kinds else "vector", [[tile] for tile in group]))
        for tile in group:
            del waiting[tile]
            left[tile.kind] -= 1
            for other in tile.producers if backwards else tile.users:
                if other in waiting:
                    waiting[other] -= 1
                    if not waiting[other]:
                        ready[other.kind].append(other)
    return steps[::-1] if backwards else steps, list(waiting)


def _distinct_nodes(passes: Sequence[Sequence[Tile]]) -> int:
    distinct = {tuple([tile.kind for tile in tiles]): tiles for tiles in passes}
    return sum(len(tile.nodes) for tiles in distinct.values() for tile in tiles)


def _cut_after(kind: int, tiles: Sequence[Tile]) -> list[list[Tile]]:
    passes: list[list[Tile]] = [[]]
    for tile in tiles:
        passes[-1].append(tile)
        if tile.kind == kind:
            passes.append([])
    return passes if passes[-1] else passes[:-1]


def _recurrence(tiles: Sequence[Tile]) -> Step:
    """A pass ends at each tile of the rarest kind that leaves the passes alike."""
    single, nodes = [[tile] for tile in tiles], sum(len(tile.nodes) for tile in tiles)
    least = _distinct_nodes(single)
    if len(tiles) < MIN_PASSES or _SCAN_SAVING * least > nodes:
        return Step("plain", single)
    kinds = {count: kind for kind, count in Counter(tile.kind for tile in tiles).items()}
    for count in sorted(count for count in kinds if count >= MIN_PASSES):
        passes = _cut_after(kinds[count], tiles)
        if _distinct_nodes(passes) <= min(_BODY_GROWTH * least, nodes / _SCAN_SAVING):
            return Step("scan", passes)
    return Step("scan", single)


def plan(tiles: Sequence[Tile]) -> list[Step]:
    steps: list[Step] = []
    for number, stage in enumerate(_stages(tiles)):
        if number % 2:
            steps.append(Step("plain", [[tile] for tile in stage]))
            continue
        before, rest = _peeled(stage, False)
        after, rest = _peeled(rest, True)
        steps += [*before, _recurrence(rest), *after]
    return steps
