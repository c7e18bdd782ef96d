"""Compiles and runs graphs and language models with block-scaled weights."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from scaleloom._arrays import TensorSpec as TensorSpec
    from scaleloom._chat import Conversation as Conversation
    from scaleloom._compile import CompiledPlan as CompiledPlan
    from scaleloom._compile import compile as compile
    from scaleloom._core import Error as Error
    from scaleloom._device import Device as Device
    from scaleloom._device import DeviceArray as DeviceArray
    from scaleloom._device import open_device as open_device
    from scaleloom._model import LanguageModel as LanguageModel
    from scaleloom._plan import MemoryUse as MemoryUse
    from scaleloom._plan import Plan as Plan
    from scaleloom._plan import Session as Session
    from scaleloom._plan import open_plan as open_plan
    from scaleloom._quantize import quantize as quantize
    from scaleloom._sampling import Sampler as Sampler
    from scaleloom._text import TextCodec as TextCodec
    from scaleloom._tuner import tune as tune

# A name's module is imported on first use. So a tool starts at once, and running a plan needs
# none of the packages that only compiling or text needs.
_MODULES = {
    "CompiledPlan": "_compile",
    "Conversation": "_chat",
    "Device": "_device",
    "DeviceArray": "_device",
    "Error": "_core",
    "LanguageModel": "_model",
    "MemoryUse": "_plan",
    "Plan": "_plan",
    "Sampler": "_sampling",
    "Session": "_plan",
    "TensorSpec": "_arrays",
    "TextCodec": "_text",
    "compile": "_compile",
    "open_device": "_device",
    "open_plan": "_plan",
    "quantize": "_quantize",
    "tune": "_tuner",
}

if not TYPE_CHECKING:
    __all__ = list(_MODULES)

    def __getattr__(name: str) -> Any:
        if name not in _MODULES:
            raise AttributeError(f"module 'scaleloom' has no attribute '{name}'")
        globals()[name] = getattr(importlib.import_module(f"scaleloom.{_MODULES[name]}"), name)
        return globals()[name]

    def __dir__() -> list[str]:
        return sorted({*globals(), *_MODULES})
