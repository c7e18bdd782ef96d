"""The translation of each ATen op. Importing this package registers them."""

from scaleloom._torch.ops import (  # noqa: F401
    control,
    dots,
    elementwise,
    indexing,
    movement,
    quantized,
    reductions,
    windows,
)
