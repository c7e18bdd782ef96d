"""Notices that a packed weight has changed.

A tensor's version misses writes through `.data`, and inference tensors have none. So a weight's
storage is marked copy-on-write with no second owner: any write clears the mark, and copies nothing.
"""

from __future__ import annotations

import weakref
import zlib

import torch

from scaleloom._torch.tensors import view_memory

# For each storage, its checksum when it was last marked, or None if it cannot be marked.
_checksums = weakref.WeakKeyDictionary[torch.UntypedStorage, int | None]()


def fingerprint(tensor: torch.Tensor) -> object:
    """Changes with the tensor's values. It reads them only if they may have been written."""
    storage = tensor.untyped_storage()
    known = _checksums.get(storage, -1)
    if known not in (None, -1) and torch._C._is_cow_tensor(tensor):
        return known
    if known is not None and tensor.device.type == "cpu":
        try:
            torch._lazy_clone(tensor.detach())
        except RuntimeError:
            _checksums[storage] = None
        else:
            start = tensor.const_data_ptr() - tensor.storage_offset() * tensor.itemsize
            checksum = _checksums[storage] = zlib.crc32(view_memory(start, storage.nbytes()).data)
            return checksum
    # Memory that PyTorch does not own, such as NumPy's or a mapped file, cannot be marked.
    dense = tensor.detach().cpu().contiguous()
    return zlib.crc32(view_memory(dense.const_data_ptr(), dense.nbytes).data)
