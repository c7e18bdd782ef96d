"""Runs a function or a module through either of PyTorch's doors."""

import scaleloom
import torch


class Function(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *arguments):
        return self.function(*arguments)


def export(model, *arguments, shapes=None, **options):
    if not isinstance(model, torch.nn.Module):
        model, shapes = Function(model), shapes and (shapes,)
    return scaleloom.compile(
        torch.export.export(model, arguments, dynamic_shapes=shapes), **options
    )


def compile(model, dynamic=None, **options):
    """The compiled model, and the list to which its plans will be added."""
    plans = []
    options["on_plan"] = plans.append
    return torch.compile(model, backend="scaleloom", dynamic=dynamic, options=options), plans


def list_kernels(*plans):
    """Of the scaled dots, of which none may be a fallback."""
    dots = [dot for plan in plans for dot in plan.report["dots"]]
    assert not any(dot["fallback"] for dot in dots), dots
    return [dot["kernel"] for dot in dots]


def assert_near(got, expected, tolerance):
    """For sums, whose error goes with the largest result and not with each."""
    limit = tolerance * expected.abs().max().item()
    torch.testing.assert_close(got, expected, rtol=0, atol=limit)
