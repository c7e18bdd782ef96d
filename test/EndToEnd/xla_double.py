"""Calls our FFI handlers as XLA's GPU plugin would, which cannot start without a GPU.

Each field of the structs in jaxlib's `xla/ffi/api/c_api.h` takes 8 bytes, so they are lists here.
"""

import ctypes

from scaleloom import _core

WORD = ctypes.c_uint64
CALLBACK = ctypes.CFUNCTYPE(WORD, ctypes.POINTER(WORD))
INSTANTIATE, EXECUTE = 0, 3
BUFFER, SCALAR, S64, F32 = 1, 3, 5, 11


def open_capsule(capsule):
    signature = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    return signature(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, None)


class Executable:
    """One custom call with integer attributes, on arrays of f32."""

    def __init__(self, attributes):
        self._attributes, self._kept = sorted(attributes.items()), []
        self._state = self._stream = self._ordinal = self._error = 0
        state, self._handlers = _core.list_xla_capsules(True)
        WORD.from_address(open_capsule(state["type_id"])).value = 1
        # XLA_FFI_Api, by the word that holds each function.
        callbacks = {
            6: lambda args: setattr(self, "_error", ctypes.string_at(args[2]).decode()),
            10: lambda args: args.__setitem__(3, self._stream),
            13: lambda args: setattr(self, "_state", args[5]),
            14: lambda args: args.__setitem__(5, self._state),
            23: lambda args: args.__setitem__(3, self._ordinal),
        }
        self._api = self._store([self._wrap(callbacks.get(word)) for word in range(24)])
        self._call("instantiate", INSTANTIATE, [], [])

    def _wrap(self, function):
        if function is None:
            return 0
        self._kept.append(CALLBACK(lambda args: function(args) or 0))
        return ctypes.cast(self._kept[-1], ctypes.c_void_p).value

    def _store(self, values, kind=WORD):
        self._kept.append((kind * len(values))(*values))
        return ctypes.addressof(self._kept[-1])

    def _list_buffers(self, arrays):
        buffers = [
            self._store([48, 0, F32, array.address, len(array.shape), self._store(array.shape)])
            for array in arrays
        ]
        kinds = self._store([BUFFER] * len(arrays), ctypes.c_int)
        return [40, 0, len(arrays), kinds, self._store(buffers)]

    def _call(self, name, stage, inputs, outputs):
        names, values = [], []
        for key, value in self._attributes:
            names.append(self._store([self._store(key.encode(), ctypes.c_uint8), len(key)]))
            values.append(self._store([S64, self._store([value])]))
        kinds = self._store([SCALAR] * len(names), ctypes.c_int)
        frame = [168, 0, self._api, 0, stage, *self._list_buffers(inputs)]
        frame += self._list_buffers(outputs)
        frame += [48, 0, len(names), kinds, self._store(names), self._store(values), 0]
        self._error = None
        ctypes.CFUNCTYPE(WORD, WORD)(open_capsule(self._handlers[name]))(self._store(frame))
        if self._error:
            raise RuntimeError(self._error)

    def execute(self, inputs, outputs, *, stream, ordinal=0):
        self._stream, self._ordinal = stream, ordinal
        self._call("execute", EXECUTE, inputs, outputs)
