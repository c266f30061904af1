"""Reading from a function's bytecode that the two sides of an `if` differ only in the `truncated` that it returns.

The sides are followed together. Each may set local variables to True or False, which are its flags. Apart from that
they must run the same instructions, until one loads True where the other does not, and both return that as the fourth
of five values. An instruction that is not listed here ends the reading, with the answer no.
"""

import dis
from functools import cache
from types import CodeType
from typing import Any, NamedTuple

IGNORED = {"NOP", "EXTENDED_ARG", "NOT_TAKEN"}
PUSHES = {"LOAD_CONST", "LOAD_SMALL_INT", "LOAD_FAST", "LOAD_GLOBAL", "LOAD_DEREF", "PUSH_NULL"}
BUILDS = {"BUILD_TUPLE", "BUILD_LIST", "BUILD_MAP", "BUILD_CONST_KEY_MAP", "BUILD_SLICE", "BUILD_STRING"}
COMPUTES = {"LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR", "KW_NAMES", "PRECALL", "CALL", "CALL_KW", "TO_BOOL"}
COMPUTES |= {"BINARY_OP", "BINARY_SUBSCR", "BINARY_SLICE", "COMPARE_OP", "COMPARE_TO_BOOL", "IS_OP", "CONTAINS_OP"}
COMPUTES |= {"UNARY_NOT", "UNARY_NEGATIVE", "FORMAT_VALUE", "FORMAT_SIMPLE"}
STATEMENTS = {"STORE_FAST", "STORE_ATTR", "STORE_SUBSCR", "POP_TOP", "COPY", "SWAP", "UNPACK_SEQUENCE"}
STRAIGHT = PUSHES | BUILDS | COMPUTES | STATEMENTS
TESTS = {"POP_JUMP_IF_TRUE", "POP_JUMP_IF_FALSE"}
FORKS = TESTS | {"POP_JUMP_IF_NONE", "POP_JUMP_IF_NOT_NONE", "JUMP_IF_TRUE_OR_POP", "JUMP_IF_FALSE_OR_POP"}
SEE_LOCALS = {"locals", "vars", "dir", "eval", "exec", "f_locals"}
MAX_PAIRS = 2000


class Operation(NamedTuple):
    """An instruction, in a form that is the same in each version of Python. A jump's argument is an index."""

    name: str
    argument: Any = None
    growth: int = 0
    """How much it adds to the height of the stack."""


TRUE, FALSE = Operation("LOAD_CONST", "True", 1), Operation("LOAD_CONST", "False", 1)


class Side(NamedTuple):
    """How far one side has come, and for each of its flags the operation that loads the flag's value."""

    place: int
    flags: frozenset[tuple[str, Operation]] = frozenset()


@cache
def only_sets_truncated(code: CodeType, offset: int, is_equality: bool) -> bool:
    """Whether the instruction at `offset` tests a value, whose truth does nothing but make `truncated` True.

    :param is_equality: whether `==` made the value. From Python 3.13 on, one instruction compares and takes the truth.
        If it compares two tuples, it also takes the truth of `==` between their items, and those are not what it tests.
    """
    if code.co_exceptiontable or not SEE_LOCALS.isdisjoint(code.co_names):
        return False
    operations, places = _operations(code)
    if (place := places.get(offset)) is None:
        return False
    place += operations[place].name in ({"TO_BOOL"} if is_equality else {"TO_BOOL", "COMPARE_TO_BOOL"})
    if (test := operations[place]).name not in TESTS:
        return False
    jumping, staying = Side(test.argument), Side(place + 1)
    pairs = [(jumping, staying) if test.name == "POP_JUMP_IF_TRUE" else (staying, jumping)]
    for true, false in pairs:
        (one, true), (other, false) = _advance(operations, true), _advance(operations, false)
        if one == TRUE != other and (other == FALSE or other.name == "LOAD_FAST"):
            if not _returns_as_fourth(operations, true, false):
                return False
        elif one.name == other.name in FORKS:
            pairs += (true, false), (Side(one.argument, true.flags), Side(other.argument, false.flags))
        elif one == other and one.name in STRAIGHT and len(pairs) < MAX_PAIRS:
            pairs.append((true, false))
        else:
            return False
    return True


def _returns_as_fourth(operations: list[Operation], true: Side, false: Side) -> bool:
    """Whether both sides leave the top of the stack alone, put the same value on it, and return five values."""
    height = 0
    while True:
        (one, true), (other, false) = _advance(operations, true), _advance(operations, false)
        if one != other:
            return False
        if (one.name, one.argument, height) == ("BUILD_TUPLE", 5, 1):
            return all(_advance(operations, side)[0].name == "RETURN_VALUE" for side in (true, false))
        can_run = one.name in PUSHES | BUILDS or (one.name in COMPUTES and height > 0)
        height += one.growth
        if not can_run or height < 1:
            return False


def _advance(operations: list[Operation], side: Side) -> tuple[Operation, Side]:
    """A side's next operation that does more than set a flag, and the side after it."""
    operation, place = _next(operations, side.place)
    flags = dict(side.flags)
    while operation in (TRUE, FALSE) and (store := _next(operations, place))[0].name == "STORE_FAST":
        flags[store[0].argument] = operation
        operation, place = _next(operations, store[1])
    if operation.name == "LOAD_FAST":
        operation = flags.get(operation.argument, operation)
    elif operation.name == "STORE_FAST":
        flags.pop(operation.argument, None)
    return operation, Side(place, frozenset(flags.items()))


def _next(operations: list[Operation], place: int) -> tuple[Operation, int]:
    while operations[place].name == "JUMP_FORWARD":
        place = operations[place].argument
    return operations[place], place + 1


def _operations(code: CodeType) -> tuple[list[Operation], dict[int, int]]:
    """The operations of `code`, and for each instruction's offset the index of its first one."""
    operations, places = list[Operation](), dict[int, int]()
    for each in dis.get_instructions(code):
        places[each.offset] = len(operations)
        operations += _parts(each)
    jumps = FORKS | {"JUMP_FORWARD"}
    return [Operation(op.name, places[op.argument]) if op.name in jumps else op for op in operations], places


def _parts(each: dis.Instruction) -> list[Operation]:
    name = each.opname.replace("_BORROW", "").replace("_CHECK", "").replace("_FORWARD_IF", "_IF")
    if name in IGNORED:
        return []
    if name in FORKS or name == "JUMP_FORWARD":
        return [Operation(name, each.argval)] if each.argval > each.offset else [Operation("JUMP_BACKWARD")]
    if name == "COMPARE_OP" and each.argrepr.startswith("bool("):
        return [Operation("COMPARE_TO_BOOL", each.arg, -1)]
    if name == "LOAD_CONST" and type(each.argval) is bool:
        return [TRUE if each.argval else FALSE]
    if name in ("LOAD_FAST", "STORE_FAST"):
        return [_local(name, each.argval)]
    if name in ("LOAD_FAST_LOAD_FAST", "STORE_FAST_LOAD_FAST", "STORE_FAST_STORE_FAST"):
        return list(map(_local, name.replace("FAST_", "FAST ").split(), each.argval))
    return [Operation(name, each.arg, dis.stack_effect(each.opcode, each.arg) if name in STRAIGHT else 0)]


def _local(name: str, variable: str) -> Operation:
    return Operation(name, variable, 1 if name == "LOAD_FAST" else -1)
