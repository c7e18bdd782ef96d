"""These tests have a process of their own, because PyTorch's wheel loads another cuDNN."""

import pytest
import torch


@pytest.fixture(autouse=True)
def _start_afresh():
    torch.manual_seed(0)
    torch.compiler.reset()
    with torch.no_grad():
        yield
