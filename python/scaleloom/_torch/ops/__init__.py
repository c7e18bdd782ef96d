"""The translation of each ATen op. Importing this package registers them."""

from scaleloom._torch.ops import (  # noqa: F401
    control,
    convolutions,
    dots,
    elementwise,
    grouped,
    indexing,
    movement,
    pools,
    quantized,
    reductions,
    sorting,
)
