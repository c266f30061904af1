"""What the search needs to know about a function's code. It needs no source file."""

import dis
from functools import cache
from itertools import pairwise
from types import CodeType
from typing import NamedTuple

PRINTERS = {"print", "debug", "info", "warning", "warn", "error", "log", "write"}
EDITORS = {"append", "appendleft", "extend", "insert", "add", "update", "clear", "sort", "reverse", "fill"}
"""Methods that change a container, return nothing and do not fail."""
REMOVERS = {"pop", "popleft", "remove", "discard", "setdefault"}
HIDES_VALUES = {"LIST_APPEND", "SET_ADD", "MAP_ADD", "YIELD_VALUE", "SEND"}
ENDS = ("RETURN_", "RAISE_", "RERAISE", "JUMP_FORWARD", "JUMP_BACKWARD")


class Loop(NamedTuple):
    """A loop's last offset, whether it is a `for`, and the local variables that may be read from its top on.

    `tries` names those of them to which the loop adds 1, and that it does not otherwise assign.
    """

    end: int
    counted: bool
    live: tuple[str, ...]
    tries: tuple[str, ...]


@cache
def instructions(code: CodeType) -> list[dis.Instruction]:
    return list(dis.get_instructions(code))


@cache
def names_used(code: CodeType, operation: str = "") -> frozenset[str]:
    """The names in `code` and the functions inside it: all, or those that one kind of instruction takes."""
    inner = [names_used(constant, operation) for constant in code.co_consts if isinstance(constant, CodeType)]
    own = (each.argval for each in instructions(code) if each.opname == operation) if operation else code.co_names
    return frozenset(own).union(*inner)


@cache
def edits_containers(code: CodeType) -> bool:
    """Whether `code` assigns to an item, or names a method that changes a container."""
    assigns = any(each.opname in ("STORE_SUBSCR", "DELETE_SUBSCR", "STORE_SLICE") for each in instructions(code))
    return assigns or not (EDITORS | REMOVERS).isdisjoint(code.co_names)


@cache
def tests_booleans(code: CodeType) -> bool:
    """Whether `code` or a function inside it has `is True` or `is False`."""
    inner = (tests_booleans(constant) for constant in code.co_consts if isinstance(constant, CodeType))
    return any(inner) or any(
        a.argrepr in ("True", "False") and b.opname == "IS_OP" for a, b in pairwise(instructions(code))
    )


@cache
def printing_lines(code: CodeType) -> frozenset[int]:
    """The lines of the statements that are one call of `print` or of a logger."""
    lines, steps = set[int](), instructions(code)
    for index, call in enumerate(steps[:-1]):
        if call.opname.startswith("CALL") and steps[index + 1].opname == "POP_TOP" and call.positions:
            first, last, column, _ = call.positions
            begins = [e for e in steps[:index] if e.positions and e.positions[::2] == (first, column)]
            if first and last and any(e.opcode in dis.hasname and e.argval in PRINTERS for e in begins):
                lines.update(range(first, last + 1))
    return frozenset(lines)


@cache
def calls_with_empty_container(code: CodeType) -> frozenset[int]:
    """The offsets of the calls whose one argument is `[]` or `{}`."""
    offsets, steps = set[int](), instructions(code)
    for index, each in enumerate(steps[:-3]):
        if each.opname in ("BUILD_LIST", "BUILD_MAP") and each.arg == 0 and steps[index + 1].opname.endswith("CALL"):
            after = next(step for step in steps[index + 1 :] if not step.opname.endswith("CALL"))
            offsets.update(range(each.offset, after.offset) if steps[index + 1].arg == 1 else ())
    return frozenset(offsets)


@cache
def loops_in(code: CodeType) -> dict[int, Loop]:
    """The loops by the offset of their top, except those that keep a result where it cannot be read."""
    steps = instructions(code)
    ends = {each.argval: each.offset for each in steps if each.opcode in dis.hasjrel and each.argval <= each.offset}
    loops = {}
    for top, end in ends.items():
        body = [each for each in steps if top <= each.offset <= end and each.opname != "EXTENDED_ARG"]
        if HIDES_VALUES.isdisjoint(each.opname for each in body):
            live = _live_variables(code, top)
            stores = [i for i, each in enumerate(body) if each.opname == "STORE_FAST"]
            sums = [(body[i].argval, body[i - 1].argrepr, body[i - 2].argval) for i in stores]
            tries = tuple(name for name in live if [each for each in sums if each[0] == name] == [(name, "+=", 1)])
            loops[top] = Loop(end, body[0].opname == "FOR_ITER", live, tries)
    return loops


def _live_variables(code: CodeType, top: int) -> tuple[str, ...]:
    """The variables that some path from `top` reads before it assigns them."""
    steps = instructions(code)
    index_of = {each.offset: index for index, each in enumerate(steps)}

    def is_live(name: str) -> bool:
        reached = [index_of[top]]
        for index in reached:
            each = steps[index]
            if each.opcode in dis.haslocal and name in (each.argval if type(each.argval) is tuple else [each.argval]):
                if each.opname not in ("STORE_FAST", "STORE_FAST_STORE_FAST"):
                    return True
                continue
            following = [index_of[each.argval]] if each.opcode in dis.hasjrel else []
            following += [index + 1] * (not each.opname.startswith(ENDS) and index + 1 < len(steps))
            reached += [after for after in following if after not in reached]
        return False

    every = bool(code.co_exceptiontable) or not {"locals", "vars", "eval"}.isdisjoint(code.co_names)
    return (*(name for name in code.co_varnames if every or is_live(name)), *code.co_cellvars, *code.co_freevars)
