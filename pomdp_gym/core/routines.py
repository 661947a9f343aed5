"""Compiled functions that any kernel can call through one integer handle.

A `Routine` binds a compiled function to its first argument, a tuple of constants. Kernels (the
environments, filters and planners) take the routine's `handle` and `call` it. So each kernel is
compiled once for all models, stays valid in the disk cache when a model changes, and costs nothing
to pass from Python, where a typed function pointer costs tens of microseconds.

The handle is the address of a block of 64-bit words: the function's address, then the constants.
Each argument travels as two words, a value or an array's address and its size in bytes. Nothing
checks at the call that the arguments are of the declared kinds.
"""

import functools
import hashlib
import struct
import types as python_types
import weakref
from collections.abc import Callable, Iterator
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.np.arrayobj import populate_array
from numba.np.numpy_support import as_dtype

from .jit import JIT_DISABLED, file_stamp, intrinsic, is_own, machine_code, source_stamp

MAX_ARGUMENTS = 5

_WORD = ir.IntType(64)
_ARGUMENT_WORDS = types.UniTuple(types.int64, 2 * MAX_ARGUMENTS)
_RESULT = types.Tuple((types.float64, types.boolean))
_ENTRY_SIGNATURE = _RESULT(types.int64, _ARGUMENT_WORDS)

_uncompiled: "weakref.WeakValueDictionary[int, Routine]" = weakref.WeakValueDictionary()


class Routine:
    """A compiled `function(constants, *arguments)`, callable from kernels by its `handle`.

    Args:
        function: a numba function. It returns nothing, a number, a flag, or a number and a flag.
        constants: a named tuple of numbers, flags, C-contiguous arrays and further tuples. Arrays
            are shared, not copied. Another routine's handle may be among the numbers.
        kinds: for each further argument, `int`, `float`, or the dtype of a flat array.

    The handle is valid only in this process and while this object lives.
    """

    def __init__(self, function: Callable[..., Any], constants: tuple[Any, ...], *kinds: Any):
        if len(kinds) > MAX_ARGUMENTS:
            raise ValueError(f"a routine takes at most {MAX_ARGUMENTS} arguments")
        self._function, self._constants, self._kinds = function, constants, kinds
        self._block = np.array([0, *_pack(constants)], dtype=np.int64)
        self.handle: int = self._block.ctypes.data
        if JIT_DISABLED:
            _uncompiled[self.handle] = self
        else:
            entry = _compile_entry(function, numba.typeof(constants), *map(_argument_type, kinds))
            self._block[0] = entry.library.get_pointer_to_function(entry.fndesc.llvm_func_name)

    def _run_in_python(self, arguments: tuple[Any, ...]) -> tuple[float, bool]:
        typed = (
            kind(value) if kind is int or kind is float else value.reshape(-1).view(kind)
            for kind, value in zip(self._kinds, arguments, strict=False)
        )
        result = self._function(self._constants, *typed)
        number, flag = result if isinstance(result, tuple) else (result, False)
        return 0.0 if number is None else float(number), bool(flag)

    def __reduce__(self) -> str:
        raise TypeError("a Routine holds addresses, so it cannot be copied; link it again instead")


def _argument_type(kind: Any) -> Any:
    if kind is int:
        return types.int64
    if kind is float:
        return types.float64
    return types.Array(numba.from_dtype(np.dtype(kind)), 1, "C")


def _pack(value: Any) -> Iterator[int]:
    """The words from which `_load` rebuilds a constant."""
    if isinstance(value, tuple):
        for item in value:
            yield from _pack(item)
    elif isinstance(value, np.ndarray) and value.flags.c_contiguous:
        yield value.ctypes.data
        yield from value.shape
    elif isinstance(value, float | np.floating):
        yield struct.unpack("q", struct.pack("d", value))[0]
    elif isinstance(value, int | np.integer | np.bool_):
        yield int(value)
    else:
        raise TypeError(
            f"constants must be numbers, C-contiguous arrays or tuples of those, not {value!r}"
        )


def _entry(block: int, argument_words: Any) -> Any:
    # `_compile_entry` supplies `function` and `unpack` to each copy of this code.
    return _as_result(function(*unpack(block, argument_words)))  # type: ignore[name-defined]  # noqa: F821


@functools.cache
def _compile_entry(function: Any, constants_type: Any, *argument_types: Any) -> Any:
    """Wrap a function in the signature that all routines share."""
    namespace = {
        **globals(),
        "function": function,
        "unpack": _unpacker(constants_type, argument_types),
    }
    entry = python_types.FunctionType(_entry.__code__, namespace, function.__name__)
    source = function.py_func
    if is_own(source):
        # All entries share their code, so only the name tells them apart in the disk cache.
        identity = (source.__module__, file_stamp(source), source_stamp(source.__globals__))
        layout = (_describe(constants_type), *map(str, argument_types))
        digest = hashlib.sha256(repr((identity, layout)).encode()).hexdigest()[:16]
        entry.__qualname__ = f"{source.__name__}_{digest}"
    counts = function.targetoptions.get("_nrt", True)
    dispatcher = machine_code(entry, cache=is_own(source), no_cpython_wrapper=True, _nrt=counts)
    dispatcher.compile(_ENTRY_SIGNATURE)
    return dispatcher.overloads[_ENTRY_SIGNATURE.args]


def _describe(numba_type: Any) -> Any:
    if isinstance(numba_type, types.BaseTuple):
        return getattr(numba_type, "fields", ()), [_describe(item) for item in numba_type]
    return str(numba_type)


def _type_as_result(_: Any, returned: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        fields = [context.get_constant(kind, 0) for kind in _RESULT]
        given = [] if returned == types.none else [(returned, values[0])]
        if isinstance(returned, types.BaseTuple):
            given = list(zip(returned, cgutils.unpack_tuple(builder, values[0]), strict=True))
        for position, (kind, value) in enumerate(given):
            fields[position] = context.cast(builder, value, kind, _RESULT[position])
        return context.make_tuple(builder, _RESULT, fields)

    return _RESULT(returned), generate


_as_result = numba.extending.intrinsic(_type_as_result)


def _unpacker(constants_type: Any, argument_types: tuple[Any, ...]) -> Any:
    """An intrinsic that turns an entry's words back into the function's typed arguments."""
    unpacked_type = types.Tuple((constants_type, *argument_types))

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        block = builder.inttoptr(values[0], _WORD.as_pointer())
        positions = iter(range(1, 1 << 30))
        stored = (builder.load(builder.gep(block, [_WORD(at)])) for at in positions)
        unpacked = [_load(context, builder, constants_type, stored)]
        passed = cgutils.unpack_tuple(builder, values[1])
        for kind, value, size in zip(argument_types, passed[::2], passed[1::2], strict=False):
            fields = [value]
            if isinstance(kind, types.Array):
                fields.append(builder.udiv(size, _WORD(_item_size(kind))))
            unpacked.append(_load(context, builder, kind, iter(fields)))
        return context.make_tuple(builder, unpacked_type, unpacked)

    def unpack(_: Any, block: Any, argument_words: Any) -> Any:
        return unpacked_type(block, argument_words), generate

    return numba.extending.intrinsic(unpack)


def _load(context: Any, builder: Any, kind: Any, stored: Iterator[Any]) -> Any:
    """Generate the code that rebuilds one value from the next words."""
    if isinstance(kind, types.BaseTuple):
        items = [_load(context, builder, item, stored) for item in kind]
        return context.make_tuple(builder, kind, items)
    if isinstance(kind, types.Array):
        array = context.make_array(kind)(context, builder)
        data = builder.inttoptr(next(stored), array.data.type)
        shape = [next(stored) for _ in range(kind.ndim)]
        strides = [_WORD(_item_size(kind))]
        for extent in reversed(shape[1:]):
            strides.insert(0, builder.mul(strides[0], extent))
        # With no owner, the array is never reference-counted.
        populate_array(array, data, shape, strides, strides[-1], meminfo=None)
        return array._getvalue()
    if isinstance(kind, types.Float):
        return context.cast(
            builder, builder.bitcast(next(stored), ir.DoubleType()), types.float64, kind
        )
    return context.cast(builder, next(stored), types.int64, kind)


def _item_size(array_type: Any) -> int:
    return int(as_dtype(array_type.dtype).itemsize)


def _to_words(context: Any, builder: Any, kind: Any, value: Any) -> list[Any]:
    """Generate the two words that carry one argument."""
    if isinstance(kind, types.Array):
        array = context.make_array(kind)(context, builder, value)
        size = builder.mul(array.nitems, _WORD(_item_size(kind)))
        return [builder.ptrtoint(array.data, _WORD), size]
    if isinstance(kind, types.Float):
        return [builder.bitcast(context.cast(builder, value, kind, types.float64), _WORD), _WORD(0)]
    return [context.cast(builder, value, kind, types.int64), _WORD(0)]


def _generate_call(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    block, packed = values
    passed: list[Any] = []
    for kind, value in zip(signature.args[1], cgutils.unpack_tuple(builder, packed), strict=True):
        passed += _to_words(context, builder, kind, value)
    passed += [_WORD(ir.Undefined)] * (_ARGUMENT_WORDS.count - len(passed))
    convention = context.call_conv
    entry_type = convention.get_function_type(_RESULT, _ENTRY_SIGNATURE.args)
    entry = builder.load(builder.inttoptr(block, entry_type.as_pointer().as_pointer()))
    arguments = [block, context.make_tuple(builder, _ARGUMENT_WORDS, passed)]
    status, result = convention.call_function(
        builder, entry, _RESULT, _ENTRY_SIGNATURE.args, arguments
    )
    with cgutils.if_unlikely(builder, status.is_error):
        convention.return_status_propagate(builder, status)
    return result if signature.return_type == _RESULT else builder.extract_value(result, 0)


def _call_signature(returned: Any, arguments: tuple[Any, ...]) -> Any:
    if any(isinstance(kind, types.Array) and kind.layout != "C" for kind in arguments):
        raise numba.TypingError("a routine takes only C-contiguous arrays")
    return returned(types.int64, types.StarArgTuple.from_types(arguments))


def _type_call(_: Any, handle: Any, *arguments: Any) -> Any:
    return _call_signature(_RESULT, arguments), _generate_call


def _type_query(_: Any, handle: Any, *arguments: Any) -> Any:
    return _call_signature(types.float64, arguments), _generate_call


def _type_borrow(_: Any, array: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        view = context.make_array(array)(context, builder, values[0])
        view.meminfo = cgutils.get_null_value(view.meminfo.type)
        return view._getvalue()

    return array(array), generate


def _call_in_python(handle: int, *arguments: Any) -> tuple[float, bool]:
    return _uncompiled[handle]._run_in_python(arguments)


call: Callable[..., tuple[float, bool]] = intrinsic(_type_call, _call_in_python)
"""`call(handle, *arguments)`: in compiled code, run a routine; give its number and its flag."""

query: Callable[..., float] = intrinsic(_type_query, lambda *given: call(*given)[0])
"""`query(handle, *arguments)`: the same, for a routine that returns one number or one flag."""

borrow: Callable[[Any], Any] = intrinsic(_type_borrow, lambda array: array)
"""`borrow(array)`: in compiled code, a view of an argument that is not reference-counted.

Slicing an array in a loop that calls a routine costs two atomic operations a slice, often more
than the routine does. The view must not outlive the array.
"""
