"""Records of arrays and numbers that compiled code takes by reference.

Numba passes a tuple by value, seven words for each array. For the dozens of arrays of a search,
that is most of the code to compile. A `Struct` is one word, and a field is read where it is used.
"""

import dataclasses
import hashlib
import itertools
from functools import cached_property
from typing import Any, dataclass_transform

import numba
import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import imputils
from numba.core.typing import templates

from .arrays import Integers
from .jit import JIT_DISABLED
from .routines import _load, _pack

_WORD = ir.IntType(64)


@dataclass_transform(eq_default=False)
class Struct:
    """A dataclass whose fields are numbers, C-contiguous arrays, tuples of those, or structs.

    Compiled code reads the fields and writes into the arrays. Python may also assign a field,
    between calls, if its type stays the same.
    """

    def __init_subclass__(cls) -> None:
        dataclasses.dataclass(cls, eq=False)

    def __setattr__(self, name: str, value: Any) -> None:
        if "_block" in vars(self):
            kind, offset = self._numba_type_.fields[name]
            if numba.typeof(value) != kind:
                raise TypeError(f"{name} must stay of type {kind}")
            words = _words(value)
            self._block[offset : offset + len(words)] = words
        super().__setattr__(name, value)

    def __reduce__(self) -> str:
        raise TypeError("a Struct holds addresses, so it cannot be copied; make it again instead")

    @cached_property
    def _numba_type_(self) -> "_StructType":
        fields, offset = {}, 0
        for name in vars(type(self))["__dataclass_fields__"]:
            fields[name] = numba.typeof(getattr(self, name)), offset
            offset += len(_words(getattr(self, name)))
        return _StructType(type(self).__name__, fields)

    @cached_property
    def _block(self) -> Integers:
        fields = (_words(getattr(self, name)) for name in self._numba_type_.fields)
        return np.array(list(itertools.chain(*fields)), np.int64)

    @cached_property
    def _address(self) -> int:
        return self._block.ctypes.data


def record(**fields: Any) -> np.dtype[Any]:
    """The dtype of an array whose items compiled code reads and writes by these field names."""
    layout = np.dtype(list(fields.items()), align=True)
    return np.dtype((_PythonRecord, layout)) if JIT_DISABLED else layout


class _PythonRecord(np.record):  # type: ignore[misc]
    """An item whose fields are attributes in Python too, even one named as NumPy's `size` is."""

    def __getattribute__(self, name: str) -> Any:
        attribute = super().__getattribute__
        return self[name] if name in attribute("dtype").names else attribute(name)


def _words(value: Any) -> list[int]:
    return [value._address] if isinstance(value, Struct) else list(_pack(value))


class _StructType(types.Type):  # type: ignore[misc]
    """Each field's type, and its offset in words."""

    def __init__(self, name: str, fields: dict[str, tuple[Any, int]]) -> None:
        self.fields = fields
        layout = [(field, str(kind), offset) for field, (kind, offset) in fields.items()]
        super().__init__(f"{name}_{hashlib.sha256(repr(layout).encode()).hexdigest()[:12]}")


extending.register_model(_StructType)(extending.models.OpaqueModel)


@templates.infer_getattr
class _Fields(templates.AttributeTemplate):  # type: ignore[misc]
    key = _StructType

    def generic_resolve(self, struct: _StructType, name: str) -> Any:
        return struct.fields[name][0] if name in struct.fields else None


def _read_field(context: Any, builder: Any, struct: _StructType, address: Any, name: str) -> Any:
    kind, offset = struct.fields[name]
    block = builder.bitcast(address, _WORD.as_pointer())

    def read(position: int) -> Any:
        word = builder.load(builder.gep(block, [_WORD(position)]))
        # No store in compiled code changes a field, so loops may keep it in a register.
        word.set_metadata("invariant.load", builder.module.add_metadata([]))
        return word

    if isinstance(kind, _StructType):
        return builder.inttoptr(read(offset), address.type)
    return _load(context, builder, kind, map(read, itertools.count(offset)))


def _unbox(struct: _StructType, instance: Any, unboxer: Any) -> Any:
    number = unboxer.pyapi.object_getattr_string(instance, "_address")
    address = unboxer.pyapi.long_as_voidptr(number)
    unboxer.pyapi.decref(number)
    return extending.NativeValue(address)


imputils.lower_getattr_generic(_StructType)(_read_field)
extending.unbox(_StructType)(_unbox)
