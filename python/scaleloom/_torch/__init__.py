"""PyTorch's two front ends: `backend` for `torch.compile`, and `exported` for `torch.export`.

Both trace to functional ATen (`tracing`), write that as StableHLO and `sl` (`importer`, `ops`),
and run the plan on PyTorch's tensors (`runner`). Only this package imports torch.
"""
