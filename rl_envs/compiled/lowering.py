"""Compile a method, and all that it calls, to one piece of machine code. Imported only to compile.

Numba types and lowers each function. Left to itself it would also optimise and assemble each one, and again inside
every caller; here the pieces are linked first and optimised once.
"""

import functools
import inspect
import operator
import re
from collections.abc import Callable
from typing import Any, NamedTuple

import llvmlite.binding as llvm
from llvmlite import ir
from numba.core import cgutils, codegen, compiler, errors, targetconfig, types, typing
from numba.core import ir as numba_ir
from numba.core.compiler_lock import global_compiler_lock
from numba.core.compiler_machinery import FunctionPass, register_pass
from numba.core.cpu import FastMathOptions
from numba.core.ir_utils import get_definition, guard
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys
from numba.core.typed_passes import NopythonTypeInference
from numba.core.typing.templates import AbstractTemplate, AttributeTemplate
from numba.core.untyped_passes import TranslateByteCode
from numba.extending import infer_getattr

from rl_envs.compiled.calling import PYTHONS_FUNCTIONS, define_call
from rl_envs.compiled.functions import TREATMENTS, Treatment
from rl_envs.compiled.kernel import FAILED, CompileError, target_machine
from rl_envs.compiled.part import Layout
from rl_envs.compiled.primitives import python_power
from rl_envs.compiled.types import RETURN_TYPES, SCALAR_TYPES, WORD, BareArray, PartType, as_seen_by, current_flags
from rl_envs.compiled.users_code import is_users_function

TYPING, TARGET = cpu_target.typing_context, cpu_target.target_context
NOT_NEEDED = {
    *("WithLifting", "InlineClosureLikes", "MakeFunctionToJitFunction", "InlineInlinables", "FindLiterallyCalls"),
    *("InlineOverloads", "RewriteDynamicRaises"),
    *("LiteralUnroll", "NopythonRewrites", "NoPythonSupportedFeatureValidation", "DumpParforDiagnostics"),
}
"""Numba's passes for `with`, inner functions, array expressions and so on, which trusted code never has."""
RELEASES_ARRAYS = "IRLegalization"  # the pass that ends each variable's life, which only reference counts need
_users_code: tuple[Any, ...] = ()


class Pieces(codegen.CodeLibrary):
    """Stands in for Numba's code library, and only collects."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(TARGET.codegen(), function.__qualname__)
        self.function = function
        self.modules: list[Any] = []
        self.callees: list[Any] = []

    def add_ir_module(self, module: Any) -> None:
        self.modules.append(module)

    def add_linking_library(self, library: Any) -> None:
        self.callees.append(library)

    def get_function(self, name: str) -> Any:
        return next(module.globals[name] for module in self.modules if name in module.globals)

    @functools.cached_property
    def parsed(self) -> list[Any]:
        return [llvm.parse_assembly(cgutils.normalize_ir_text(str(module))) for module in self.modules]

    finalize = get_llvm_str = get_asm_str = None


@register_pass(mutates_CFG=False, analysis_only=False)
class InferTypes(NopythonTypeInference):
    """Numba's type inference, less its ban on returning an array without reference counts: parts own their arrays."""

    _name = "infer_types_for_parts"

    def run_pass(self, state: Any) -> Any:
        target, state.targetctx = state.targetctx, state.targetctx.subtarget(enable_nrt=True)
        try:
            return super().run_pass(state)
        finally:
            state.targetctx = target


@register_pass(mutates_CFG=False, analysis_only=False)
class AsInPython(FunctionPass):
    """Turns each `**` into a call of `python_power`, and lets `self.array += x` change the array in place."""

    _name = "as_in_python"

    def __init__(self) -> None:  # Numba requires one
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        for block in state.func_ir.blocks.values():
            block.body = [line for line in block.body if not _puts_array_back(state, line)]
            for line in list(block.find_insts(numba_ir.Assign)):
                is_operation = getattr(line.value, "op", None) in ("binop", "inplace_binop")
                if is_operation and line.value.fn in (operator.pow, operator.ipow):
                    name, operands = block.scope.make_temp(line.loc), (line.value.lhs, line.value.rhs)
                    function = numba_ir.Global("python_power", python_power, line.loc)
                    block.body.insert(block.body.index(line), numba_ir.Assign(function, name, line.loc))
                    line.value = numba_ir.Expr.call(name, operands, (), line.loc)
        return True


@register_pass(mutates_CFG=False, analysis_only=False)
class KnownFlags(FunctionPass):
    """Puts in the value of each `Final[bool]` field of `self`, so that what it turns off is never compiled."""

    _name = "known_flags"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        kinds = getattr(state.args[0], "kinds", {}) if state.args else {}
        for block in state.func_ir.blocks.values():
            for line in block.find_insts(numba_ir.Assign):
                if getattr(line.value, "op", None) == "getattr" and line.value.value.name == "self":
                    match kinds.get(line.value.attr):
                        case "constant", "bool", value:
                            line.value = numba_ir.Const(bool(value), line.loc, use_literal_type=False)
        return True


def _puts_array_back(state: Any, line: Any) -> bool:
    """Whether `line` is the assignment that ends `self.array += x` or the like, and so changes nothing."""
    if not (isinstance(line, numba_ir.SetAttr) and line.target.name == "self"):
        return False
    is_array = line.attr in getattr(state.args[0], "kinds", ())
    value = guard(get_definition, state.func_ir, line.value)
    if not (is_array and getattr(value, "op", None) == "inplace_binop" and value.fn is not operator.ipow):
        return False
    source = guard(get_definition, state.func_ir, value.lhs)
    return getattr(source, "op", None) == "getattr" and (source.value.name, source.attr) == ("self", line.attr)


class Pipeline(compiler.CompilerBase):
    def define_pipelines(self) -> list[Any]:
        manager = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
        manager.passes = [
            (InferTypes if step is NopythonTypeInference else step, name) for step, name in manager.passes
        ]
        if self.state.func_id.func in TREATMENTS:
            skipped = NOT_NEEDED if self.state.flags.nrt else NOT_NEEDED | {RELEASES_ARRAYS}
            manager.passes = [(step, name) for step, name in manager.passes if step.__name__ not in skipped]
            manager.add_pass_after(KnownFlags, TranslateByteCode)
        elif self.state.flags.error_model == "python":
            manager.add_pass_after(AsInPython, TranslateByteCode)
        manager.finalize()
        return [manager]


def _is_guard(part: Any) -> bool:
    return getattr(getattr(part, "cls", None), "is_guard", False)


def _exposed(kind: Any) -> set[type]:
    """The classes of the parts in a layout and their bases, less the guards and what those hold."""
    if not isinstance(kind, tuple) or _is_guard(kind):
        return set()
    return set(kind.cls.__mro__ if isinstance(kind, Layout) else ()).union(*map(_exposed, kind))


def _callee(function: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
    """`function`, lowered for the function now being compiled."""
    guarded = current_flags().error_model == "python" or any(map(_is_guard, arguments[:1]))
    arguments = tuple(as_seen_by(guarded or function not in TREATMENTS, kind) for kind in arguments)
    return _lower(function, arguments, current_flags().boundscheck or guarded, guarded)


@functools.cache
def _lower(function: Callable[..., Any], arguments: tuple[Any, ...], checked: bool, guarded: bool = False) -> Any:
    """`guarded` code computes as Python does: it raises on a division by zero, and rounds powers alike."""
    treatment = TREATMENTS.get(function, Treatment())
    flags = compiler.Flags()
    flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
    flags.error_model, flags.boundscheck = "python" if guarded else "numpy", checked
    flags.nrt = guarded or function not in TREATMENTS  # trusted code never allocates
    flags.fastmath = FastMathOptions({"reassoc", "contract", "nsz"} if treatment.reorder else False)
    pieces = Pieces(function)
    with targetconfig.ConfigStack().enter(flags.copy()):
        try:
            result = compiler.compile_extra(TYPING, TARGET, function, arguments, None, flags, {}, pieces, Pipeline)
        except CompileError:
            raise
        except (errors.NumbaError, errors.UnsupportedBytecodeError, TypeError) as error:
            raise CompileError(_explain(function, error)) from None
    pieces.get_function(result.fndesc.llvm_func_name).attributes.add("alwaysinline" if treatment.inline else "noinline")
    return result


@functools.cache
def _template(function: Callable[..., Any], is_method: bool) -> Any:
    """Teach Numba to type and lower calls to `function`."""
    treatment = TREATMENTS.get(function, Treatment())

    def emits(args: Any) -> bool:
        return treatment.emit is not None and (treatment.returns != "view" or isinstance(args[0], BareArray))

    def call(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if treatment.emit and emits(signature.args):
            return treatment.emit(context, builder, signature, args)
        result = _callee(function, tuple(signature.args))
        context.add_linking_libs([result.library])
        return context.call_internal(builder, result.fndesc, result.signature, args)

    class Template(AbstractTemplate):
        key = staticmethod(function)

        def generic(self, args: Any, kws: Any) -> Any:
            parameters = inspect.Signature(list(inspect.signature(function).parameters.values())[is_method:])
            try:
                given = parameters.bind(*args, **kws).arguments
            except TypeError as error:  # Numba adds the line to errors of its own kind
                raise errors.TypingError(f"{function.__name__}: {error}") from None
            args = tuple(
                types.unliteral(given[name] if name in given else TYPING.resolve_value_type(parameter.default))
                for name, parameter in parameters.parameters.items()
            )
            receiver = self.this if is_method else None
            if emits(args):
                returns = args[0] if treatment.returns == "view" else RETURN_TYPES[treatment.returns]
            else:
                returns = _callee(function, (receiver, *args) if is_method else args).signature.return_type
            return typing.signature(as_seen_by(current_flags().nrt, returns), *args, recvr=receiver).replace(
                pysig=parameters
            )

    TARGET.insert_func_defn([(call, function, (types.VarArg(types.Any),))])
    return Template


@functools.cache
def _announce(function: Callable[..., Any]) -> None:
    TYPING.insert_global(function, types.Function(_template(function, False)))


@infer_getattr
class PartAttributes(AttributeTemplate):
    key = PartType

    def generic_resolve(self, part: PartType, name: str) -> Any:
        if name in part.cls.fields:
            return part.field_type(name)
        method = getattr(part.cls, name, None)
        return types.BoundFunction(_template(method, True), part) if inspect.isfunction(method) else None


class MachineCode(NamedTuple):
    """An object file that exports `call` and `failure`."""

    code: bytes
    needs_numba: bool
    """Whether it calls Numba's own helpers, as it does to allocate an array."""
    portable: bool
    """False if it holds an address in this process, or code from someone else's extension of Numba."""
    functions: list[Callable[..., Any]]
    """Those that went into it."""


@global_compiler_lock
def start_numba() -> None:
    """Load what Numba can compile, and the helpers that its code calls."""
    TYPING.refresh()
    TARGET.refresh()


@global_compiler_lock
def machine_code(
    layout: Layout,
    method: str,
    arguments: tuple[str, ...],
    long_running: bool,
    checked: bool,
    users_code: tuple[Any, ...],
) -> MachineCode:
    global _users_code
    if users_code and users_code != _users_code:
        _lower.cache_clear()  # what was lowered may hold values that have since changed
        _users_code = users_code
    start_numba()
    for function in TREATMENTS:
        if "self" not in function.__code__.co_varnames[:1]:  # methods are found through their parts
            _announce(function)
    for helper in filter(inspect.isfunction, users_code):
        if "self" not in helper.__code__.co_varnames[:1] and is_users_function(helper):
            _announce(helper)
    checked = checked or not _exposed(layout).isdisjoint(users_code)  # a guard checks its own code
    result = _lower(getattr(layout.cls, method), (PartType(layout), *map(SCALAR_TYPES.get, arguments)), checked)
    entry = _entry(result)
    define_call(entry, arguments, long_running)
    module = llvm.parse_assembly(str(entry.module))
    ours, numbas = _libraries(result.library)
    numbas = [_inlined_counts() if each is rtsys.library else each._get_module_for_linking() for each in numbas]
    # Numba's own libraries come last: linking drops whatever of them is not yet called.
    for piece in [piece for library in ours for piece in library.parsed] + numbas:
        module.link_in(piece, preserve=True)
    foreign = any(re.match("_ZN(?!5numba)", each.name) for piece in numbas for each in piece.functions)
    has_addresses = any(symbol.name.startswith("numba.dynamic.globals") for symbol in module.global_variables)
    for symbol in (*module.functions, *module.global_variables):
        if not symbol.is_declaration and symbol.name not in ("call", "failure"):
            symbol.linkage = "internal"
    machine = target_machine()
    tuning = llvm.create_pipeline_tuning_options(speed_level=3)
    tuning.slp_vectorization = False
    passes = llvm.create_pass_builder(machine, tuning)
    passes.getModulePassManager().run(module, passes)
    needs = [symbol.name for symbol in (*module.functions, *module.global_variables) if symbol.is_declaration]
    needs_numba = any(re.match("_?(numba|NRT|Py)", name) for name in needs if name not in PYTHONS_FUNCTIONS)
    functions = [library.function for library in ours]
    return MachineCode(machine.emit_object(module), needs_numba, not (foreign or has_addresses), functions)


@functools.cache
def _inlined_counts() -> Any:
    """Numba's reference counting, which it keeps out of line. Inlined, it vanishes for the arrays that parts own."""
    return llvm.parse_assembly(str(rtsys.library._get_module_for_linking()).replace("noinline", "alwaysinline"))


def _entry(result: Any) -> Any:
    """A C function around the method. If that raises, it points `failure` at the exception and returns FAILED."""
    module, signature = TARGET.create_module("entry"), result.signature
    entry = ir.Function(module, ir.FunctionType(WORD, [TARGET.get_value_type(t) for t in signature.args]), "entry")
    builder = ir.IRBuilder(entry.append_basic_block())
    status, value = TARGET.call_internal_no_propagate(builder, result.fndesc, signature, entry.args)
    failure = ir.GlobalVariable(module, status.excinfoptr.type, "failure")
    failure.initializer = status.excinfoptr.type(None)
    with builder.if_then(status.is_error, likely=False):
        builder.store(status.excinfoptr, failure)
        builder.ret(WORD(FAILED))
    returned = signature.return_type
    builder.ret(WORD(0) if returned == types.none else TARGET.cast(builder, value, returned, types.int64))
    return entry


def _libraries(root: Pieces) -> tuple[list[Pieces], list[Any]]:
    """All that `root` calls: what was lowered here, and Numba's own libraries."""
    found = [root]
    for library in found:
        found.extend(callee for callee in getattr(library, "callees", ()) if callee not in found)
    return [one for one in found if isinstance(one, Pieces)], [one for one in found if not isinstance(one, Pieces)]


def _explain(function: Callable[..., Any], error: Exception) -> str:
    """The first line of Numba's complaint, and the line of source that it is about."""
    text = re.sub(r"\x1b\[[\d;]*m", "", str(error))
    lines = [line.strip(" -") for line in text.splitlines()]
    causes = [line for line in lines if line and not line.startswith(("Failed in ", "Resolution failure"))]
    place = re.search(r'File "(.+)", line (\d+):\n(?:.*\n)*?(.*)\n\s*\^', text)
    where = f"\n  {place[1]}, line {place[2]}: {place[3].strip()}" if place else ""
    advice = "Set NUMBA_DISABLE_JIT=1 to run it as plain Python."
    return f"cannot compile {function.__qualname__}: {causes[0]}{where}\n{advice}"
