"""Compiles and runs graphs and language models with block-scaled weights."""

from scaleloom._arrays import TensorSpec
from scaleloom._compile import CompiledPlan, compile
from scaleloom._core import Error
from scaleloom._model import LanguageModel, Sampler
from scaleloom._plan import MemoryUse, Plan, Session, open_plan
from scaleloom._text import TextCodec

__all__ = [
    "CompiledPlan",
    "Error",
    "LanguageModel",
    "MemoryUse",
    "Plan",
    "Sampler",
    "Session",
    "TensorSpec",
    "TextCodec",
    "compile",
    "open_plan",
]
