"""Sorting by the C library's ``qsort``, over pairs of a key and a position."""

from ..ir.node import Node, intern
from .body import Body, Index

# The position breaks ties, so the order is stable.
SORTING = """
declare void @qsort(ptr, i64, i64, ptr)
define internal i32 @compare(ptr %x, ptr %y) nounwind {
  %pair.x = load <2 x i64>, ptr %x, align 8
  %pair.y = load <2 x i64>, ptr %y, align 8
  %less = icmp slt <2 x i64> %pair.x, %pair.y
  %same = icmp eq <2 x i64> %pair.x, %pair.y
  %tied = extractelement <2 x i1> %same, i32 0
  %which = zext i1 %tied to i32
  %before = extractelement <2 x i1> %less, i32 %which
  %sign = select i1 %before, i32 -1, i32 1
  ret i32 %sign
}
"""
_LARGEST = 2**63 - 1


def _key(body: Body, value: str, descending: bool) -> str:
    """An integer in the order of the numbers, with one zero, and NaN above infinity."""
    bits = body.emit(f"bitcast double {body.emit(f'fadd double {value}, 0.0')} to i64")
    flips = body.emit(f"lshr i64 {body.emit(f'ashr i64 {bits}, 63')}, 1")
    missing = body.emit(f"fcmp uno double {value}, 0.0")
    key = body.emit(f"xor i64 {bits}, {flips}")
    key = body.emit(f"select i1 {missing}, i64 {_LARGEST}, i64 {key}")
    return body.emit(f"xor i64 {key}, -1") if descending else key


def argsort(body: Body, node: Node) -> None:
    batch, size = node.shape
    pairs = intern("workspace", (size, 2), (node,))

    def part(entry: str | int, which: int) -> str:
        return body.address(pairs, Index().plus(entry, size, 2).plus(which, 2, 1))

    for i in body.loop(batch, False):
        start = Index().plus(i, batch, size)
        for entry in body.loop(size, False):
            cell = body.address(node.args[0], start.plus(entry, size, 1))
            key = _key(body, body.emit(f"load double, ptr {cell}"), node.attr)
            body.lines.append(f"store i64 {key}, ptr {part(entry, 0)}")
            body.lines.append(f"store i64 {entry}, ptr {part(entry, 1)}")
        body.lines.append(f"call void @qsort(ptr {part(0, 0)}, i64 {size}, i64 16, ptr @compare)")
        for entry in body.loop(size, False):
            position = body.emit(f"load i64, ptr {part(entry, 1)}")
            position = body.emit(f"sitofp i64 {position} to double")
            cell = body.address(node, start.plus(entry, size, 1))
            body.lines.append(f"store double {position}, ptr {cell}")
