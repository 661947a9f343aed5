"""Compile ordinary Python so that it gives Python's result, or else raises.

Numba's integers wrap, its `math` gives NaN for an error, and its unbound variables are zero. Here
each such operation gets a guard, which raises where the two might differ; the caller then repeats
the call in Python. Code that no guard can vouch for is not compiled at all.
"""

import inspect
import operator
from collections.abc import Iterator
from typing import Any

import numpy as np
from numba import types
from numba.core import ir, typed_passes, untyped_passes
from numba.core.typeconv import Conversion

from ..jit import is_own
from . import guards
from .bounds import (
    BoundsChecked,
    BoundsCompiler,
    BoundsLowering,
    UnsupportedError,
    element_type,
    inside_axis,
    is_sequence,
)
from .passes import CheckUnbound, WidenConversions
from .references import ConstantListType, instructions

_COMPARISONS = {"eq", "ne", "lt", "le", "gt", "ge", "contains"}
_LOGICAL = {"and_", "or_", "xor", "not_", "is_", "is_not"}
_WITH_OVERFLOW = {"add": "sadd", "sub": "ssub", "mul": "smul"}
_UFUNC_OPERATORS = {"power": "pow", "left_shift": "lshift", "right_shift": "rshift"}
_ARRAY_ATTRIBUTES = {"T", "dtype", "flat", "ndim", "shape", "size"}
_UNSUPPORTED_TYPES = {
    types.Complex: "complex numbers",
    types.RecursiveCall: "recursion",
    types.Set: "a set",
}
_UNSUPPORTED_BYTECODE = {
    "DELETE_FAST": "`del`",  # Numba ignores it.
    "PUSH_EXC_INFO": "`try` or `with`",  # It would catch what a guard raises.
    "hasattr": "hasattr",  # These two would see numba's types.
    "isinstance": "isinstance",
}


class _FaithfulLowering(BoundsLowering):
    def init(self) -> None:
        super().init()
        # Numba copies a global array into the code, unless it is not contiguous. Python reads it.
        make = self.context.make_constant_array
        self.context.make_constant_array = lambda builder, kind, array: make(
            builder, kind.copy(layout="A"), array
        )

    def lower_inst(self, statement: Any) -> None:
        must_be_finite = False
        if isinstance(statement, ir.Assign):
            must_be_finite = self._check_assignment(statement.value, self.kind(statement.target))
        elif isinstance(statement, ir.SetItem | ir.StaticSetItem):
            self._check_store(statement.target, statement.value)
        elif isinstance(statement, ir.SetAttr):
            raise self.unsupported("setting an attribute")
        super().lower_inst(statement)
        if must_be_finite and isinstance(self.kind(statement.target), types.Float):
            self.require(guards.finite, statement.target)

    def check_index(self, container: Any, index: Any) -> None:
        if index is not None:
            kind, given = self.kind(container), self.kind(index)
            if isinstance(kind, types.DictType):
                self._check_conversion(given, kind.key_type)
            elif types.boolean in map(self.kind, self.parts(index)):
                raise self.unsupported("True or False as an index; use int()")
            elif _holds_list(given) or (
                isinstance(kind, ConstantListType) and isinstance(given, types.SliceType)
            ):
                raise self.unsupported("a global list sliced, or as an index; use an array")
        super().check_index(container, index)

    def _check_assignment(self, value: Any, result: Any) -> bool:
        """Guard what is assigned; say whether Python raises if the result is not finite."""
        if (what := _UNSUPPORTED_TYPES.get(type(element_type(result)))) is not None:
            raise self.unsupported(what)
        if isinstance(value, ir.Global | ir.FreeVar) and isinstance(value.value, np.ndarray):
            if type(value.value) is not np.ndarray:
                raise self.unsupported(f"a {type(value.value).__name__}")
        elif isinstance(value, ir.Var):
            self._check_widening(value, result)
        elif not isinstance(value, ir.Expr):
            pass
        elif value.op == "cast":
            self._check_widening(value.value, result)
        elif value.op == "call":
            return self._check_call(value, result)
        elif value.op in ("binop", "inplace_binop", "unary"):
            operands = [value.value] if value.op == "unary" else [value.lhs, value.rhs]
            self._check_arguments(operands, self.fndesc.calltypes[value])
            if value.op == "inplace_binop":
                self._check_in_place(value.immutable_fn, *operands)
            function = value.immutable_fn if value.op == "inplace_binop" else value.fn
            return self._check_operator(function.__name__, operands, result)
        elif value.op == "build_map":
            for key, item in value.items if isinstance(result, types.DictType) else ():
                self._check_conversion(self.kind(key), result.key_type)
                self._check_conversion(self.kind(item), result.value_type)
        elif value.op == "getattr" and isinstance(self.kind(value.value), types.Array):
            if value.attr not in _ARRAY_ATTRIBUTES and not isinstance(result, types.BoundFunction):
                raise self.unsupported(f"an array's `{value.attr}`")
        return False

    def _check_widening(self, variable: Any, result: Any) -> None:
        """Numba gives a variable one type, which covers all that it is assigned."""
        kind = self.kind(variable)
        if kind != result and isinstance(kind, types.Number):
            if _is_narrow(kind):
                raise self.unsupported(
                    f"a variable that is {kind} only at times; use int() or float()"
                )
            if isinstance(kind, types.Integer) and isinstance(result, types.Float):
                self.require(guards.exact_as_float, variable)

    def _check_conversion(self, given: Any, taken: Any) -> None:
        if self.context.typing_context.can_convert(given, taken) in (None, Conversion.unsafe):
            raise self.unsupported(f"{given} where numba expects {taken}")

    def _check_arguments(self, arguments: list[Any], signature: Any) -> None:
        for argument, taken in zip(arguments, signature.args, strict=False):
            given, taken = self.kind(argument), types.unliteral(taken)
            if isinstance(given, types.Number | types.UniTuple) and not isinstance(
                taken, types.StarArgTuple | types.StarArgUniTuple
            ):
                self._check_conversion(given, taken)

    def _check_store(self, container: Any, value: Any) -> None:
        kind, given = self.kind(container), self.kind(value)
        if isinstance(kind, types.List):
            self._check_conversion(element_type(given), element_type(kind))
        elif isinstance(kind, types.Array | types.NumpyFlatType):
            self._check_range(value, kind.yield_type if hasattr(kind, "array_type") else kind.dtype)
        else:
            raise self.unsupported("changing a dict")

    def _check_range(self, value: Any, dtype: Any) -> None:
        """Python raises for NaN, or for a number too large, where an integer is needed."""
        if isinstance(dtype, types.Integer) and element_type(self.kind(value)) not in (
            dtype,
            types.boolean,
        ):
            self.require(guards.between(float(dtype.minval), dtype.maxval + 1.0), value)

    def _check_in_place(self, function: Any, target: Any, operand: Any) -> None:
        kind, given = self.kind(target), self.kind(operand)
        if isinstance(kind, types.List) and function is operator.add:
            self._check_conversion(element_type(given), element_type(kind))
        if not isinstance(kind, types.Array):
            return
        if not kind.mutable:
            raise self.unsupported("changing a global array")
        exact = self.context.typing_context.resolve_function_type(function, (kind, given), {})
        self._check_conversion(exact.return_type.dtype, kind.dtype)
        if isinstance(given, types.Array):
            self.require(guards.are_apart, target, operand)
            self.require(guards.broadcasts_into, target, operand)

    def _check_operator(self, name: str, operands: list[Any], result: Any) -> bool:
        kinds = list(map(self.kind, operands))
        if name in ("is_", "is_not") and types.none not in kinds:
            raise self.unsupported("`is`, other than `is None`")
        searched = (
            [kinds[0].dtype, kinds[1]]
            if name == "contains" and hasattr(kinds[0], "dtype")
            else kinds
        )
        if any(map(_holds_list, searched)) and not any(
            isinstance(each, types.Array) for each in kinds
        ):
            raise self.unsupported("an operator on a global list; use a tuple or an array")
        if name == "contains" and isinstance(kinds[0], types.DictType):
            self._check_conversion(kinds[1], kinds[0].key_type)
        self._check_promotion(kinds, result)
        flags = all(element_type(kind) == types.boolean for kind in kinds)
        inverts_mask = name == "invert" and isinstance(result, types.Array)
        if flags and not (name in _COMPARISONS | _LOGICAL or inverts_mask):
            # For NumPy's, True + True is True. Numba cannot tell them from Python's.
            raise self.unsupported("arithmetic on True and False alone; use int()")
        real = any(isinstance(kind, types.Float) for kind in kinds)
        if name == "truediv" or (real and name in _COMPARISONS):
            for operand in operands:
                if self.typeof(operand.name) == types.int64:
                    self.require(guards.exact_as_float, operand)
        if isinstance(element_type(result), types.Integer):
            self._check_integers(name, operands, result)
        return name == "pow"

    def _check_integers(self, name: str, operands: list[Any], result: Any) -> None:
        """Python's integers never overflow. Arrays of them wrap, in NumPy as in numba."""
        if name in ("lshift", "rshift"):
            self.require(guards.between(0, 64), operands[1])
        if not isinstance(result, types.Integer):
            if name == "pow":
                self.require(guards.between(0, 64), operands[1])
        elif name in _WITH_OVERFLOW:
            values = (self._cast_var(operand, types.int64) for operand in operands)
            outcome = getattr(self.builder, f"{_WITH_OVERFLOW[name]}_with_overflow")(*values)
            self.raise_if(self.builder.extract_value(outcome, 1))
        elif name in ("pow", "lshift"):
            self.require(guards.power_fits if name == "pow" else guards.shift_fits, *operands)
        elif name in ("neg", "abs", "floordiv", "mod"):
            self.require(guards.can_be_negated, operands[0])

    def _check_promotion(self, kinds: list[Any], result: Any) -> None:
        """Beside a Python number, NumPy keeps a narrow type such as uint8, and numba widens it."""
        narrow = [element_type(kind) for kind in kinds if _is_narrow(element_type(kind))]
        if not narrow or any(
            isinstance(kind, types.Array) and kind.dtype in (types.int64, types.float64)
            for kind in kinds
        ):
            return
        if types.float32 in narrow or element_type(result) not in (types.boolean, types.float64):
            raise self.unsupported(f"arithmetic in {narrow[0]}; use int64 or float64")

    def _check_call(self, call: Any, result: Any) -> bool:
        callee = self.kind(call.func)
        if isinstance(callee, types.NamedTupleClass | types.ExceptionClass) or (
            isinstance(callee, types.Dispatcher) and _is_trusted(callee.dispatcher)
        ):
            return False
        arguments = [*call.args, *(self.parts(call.vararg) if call.vararg else ())]
        keywords = dict(call.kws)
        self._check_arguments(arguments, self.fndesc.calltypes[call])
        function = getattr(callee, "typing_key", None)
        name = "number" if isinstance(callee, types.NumberClass) else guards.name_of(function)
        if isinstance(callee, types.BoundFunction):
            method = self.func_ir.get_definition(call.func)
            if isinstance(callee.this, types.NumPyRandomGeneratorType):
                self._check_draw(method.attr, arguments, keywords)
                return False
            owner = "np" if isinstance(callee.this, types.Array) else type(callee.this).__name__
            name, arguments = f"{owner.lower()}.{method.attr}", [method.value, *arguments]
        if name.startswith("numba.") and hasattr(function, "_defn"):
            return False  # Numba makes comprehensions from these.
        if name not in guards.SUPPORTED:
            raise self.unsupported(f"a call of {callee if function is None else name}")
        if name == "ufunc" and (len(arguments) > function.nin or keywords):
            raise self.unsupported(f"np.{function.__name__} with `out`")
        self._check_library_call(name, arguments, keywords, result)
        if name == "ufunc" and isinstance(element_type(result), types.Integer):
            self._check_integers(_UFUNC_OPERATORS.get(function.__name__, ""), arguments, result)
        return name in ("math", "pow")

    def _check_library_call(
        self, name: str, arguments: list[Any], keywords: dict[str, Any], result: Any
    ) -> None:
        given = [*arguments, *keywords.values()]
        kinds = list(map(self.kind, given))
        if "out" in keywords or any(isinstance(kind, types.Dispatcher) for kind in kinds):
            raise self.unsupported(f"{name} with `out` or `key`")
        if (
            name in ("np.fill", "np.sort")
            and not getattr(kinds[0], "mutable", True)
            and result == types.none
        ):
            raise self.unsupported("changing a global array")
        if name in guards.PROMOTING:
            self._check_promotion(kinds, result)
        if name in guards.ORDERING:
            for variable, kind in zip(given, kinds, strict=True):
                if any(isinstance(each, types.Float) for each in _number_types(kind)):
                    self.require(guards.not_nan, variable)
        if name in guards.CONVERTING and given:
            self._check_range(given[0], element_type(result))
        if name in ("np.full", "np.full_like", "np.fill"):
            filled = kinds[0] if name == "np.fill" else result
            self._check_range(keywords.get("fill_value") or arguments[1], filled.dtype)
        elif name in ("list.append", "list.extend", "list.insert"):
            self._check_conversion(element_type(kinds[-1]), element_type(kinds[0]))
        elif name in ("abs", "pow", "divmod") and isinstance(element_type(result), types.Integer):
            self._check_integers(
                "mod" if name == "divmod" else name, arguments, element_type(result)
            )
        elif name == "sum" and isinstance(result, types.Integer):
            self.require(guards.sum_fits, *given)
        elif name == "round" and len(given) > 1:
            self.require(guards.rounds_clearly, *given)
        elif name in guards.FIRST_ARGUMENT:
            self.require(guards.FIRST_ARGUMENT[name], given[0])
        elif name == "np.delete" and not isinstance(kinds[1], types.SliceType):
            self.require(inside_axis(0), *given)
        elif name == "np.clip":
            for bound in (each for each in given[1:] if isinstance(self.kind(each), types.Array)):
                self.require(guards.broadcasts_into, given[0], bound)
        elif name == "np.take" and len(given) > 2:
            raise self.unsupported("np.take along an axis")
        elif name == "math" and all(isinstance(kind, types.Integer) for kind in (*kinds, result)):
            for variable in given:
                self.require(guards.can_be_negated, variable)
        elif name in ("bool", "int", "float") and kinds and isinstance(kinds[0], types.Array):
            self.require(guards.has_one_entry, given[0])

    def _check_draw(self, method: str, arguments: list[Any], keywords: dict[str, Any]) -> None:
        if method not in guards.DRAWS:
            raise self.unsupported(f"rng.{method}")
        if (guard := guards.DRAWS[method]) is not None:
            names = inspect.signature(guard).parameters
            given = dict(zip(names, arguments, strict=False))
            given |= {name: keywords[name] for name in names if name in keywords}
            for variable in given.values():
                if isinstance(self.kind(variable), types.Float):
                    self.require(guards.finite, variable)
            self.require(guard, **given)


def _is_trusted(function: Any) -> bool:
    return isinstance(function, Faithful) or is_own(function)


def _is_narrow(kind: Any) -> bool:
    return isinstance(kind, types.Number) and kind not in (types.int64, types.float64)


def _number_types(kind: Any) -> Iterator[Any]:
    if isinstance(kind, types.BaseTuple):
        for item in set(kind):
            yield from _number_types(item)
    else:
        yield from _number_types(kind.dtype) if is_sequence(kind) else [kind]


def _holds_list(kind: Any) -> bool:
    return isinstance(kind, ConstantListType) or (
        isinstance(kind, types.BaseTuple) and any(map(_holds_list, set(kind)))
    )


class _FaithfulCompiler(BoundsCompiler):
    lowering = _FaithfulLowering

    def compile_extra(self, function: Any) -> Any:
        for instruction in instructions(function.__code__):
            read = instruction.argval if instruction.opname == "LOAD_GLOBAL" else instruction.opname
            if (what := _UNSUPPORTED_BYTECODE.get(read)) is not None:
                code = function.__code__
                raise UnsupportedError(f"{what} ({code.co_filename}, line {code.co_firstlineno})")
        return super().compile_extra(function)

    def define_pipelines(self) -> list[Any]:
        (pipeline,) = super().define_pipelines()
        # That pass fuses operations on arrays, which would hide them from the guards.
        fusing = typed_passes.NopythonRewrites
        pipeline.passes = [each for each in pipeline.passes if each[0] is not fusing]
        for step in (CheckUnbound, WidenConversions):
            pipeline.add_pass_after(step, untyped_passes.InlineClosureLikes)
        pipeline.finalize()
        return [pipeline]


class Faithful(BoundsChecked):
    """A user's compiled function, which gives Python's result or raises."""

    compiler = _FaithfulCompiler
