"""`scaleloom.compile(torch.export.export(...))`."""

from __future__ import annotations

import copy
import functools
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import fx
from torch._functorch.aot_autograd import aot_export_module
from torch.export.graph_signature import InputKind, OutputKind
from torch.utils import _pytree
from torch.utils._python_dispatch import is_traceable_wrapper_subclass

from scaleloom._compile import CompiledPlan, compile
from scaleloom._core import Error
from scaleloom._torch.importer import Importer, is_number
from scaleloom._torch.ir import Size, Unsupported
from scaleloom._torch.runner import Runner
from scaleloom._torch.sizes import Symbols, evaluate, list_sizes, read_number
from scaleloom._torch.tracing import list_decompositions, respell_graph


def _take_apart(value: Any) -> list[Any]:
    """The plain tensors inside a subclass such as torchao's."""
    if not is_traceable_wrapper_subclass(value):
        return [value]
    return [x for name in value.__tensor_flatten__()[0] for x in _take_apart(getattr(value, name))]


def _put_together(like: Any, parts: Any) -> Any:
    if not is_traceable_wrapper_subclass(like):
        return next(parts)
    names, context = like.__tensor_flatten__()
    inner = {name: _put_together(getattr(like, name), parts) for name in names}
    return type(like).__tensor_unflatten__(inner, context, like.shape, like.stride())


class _Flat(torch.nn.Module):
    """Wraps an exported graph to take only plain tensors, and return only its tensor results."""

    def __init__(self, module: fx.GraphModule, fakes: Sequence[Any]) -> None:
        super().__init__()
        own = fx.GraphModule(module, copy.deepcopy(module.graph))
        self._run = fx.Interpreter(respell_graph(own)).run
        self._fakes = fakes

    def forward(self, *tensors: Any) -> tuple[Any, ...]:
        parts = iter(tensors)
        with fx.traceback.preserve_node_meta():
            results = self._run(*(_put_together(fake, parts) for fake in self._fakes))
        tensors = tuple(x for x in results if isinstance(x, torch.Tensor))
        if any(map(is_traceable_wrapper_subclass, tensors)):
            raise Error("a result is a tensor subclass; return its plain tensors")
        return tensors


class _Signature:
    """An exported program as a functional graph of plain tensors, and how to call that."""

    def __init__(self, program: torch.export.ExportedProgram, weight_args: Sequence[int]) -> None:
        self.program, self.weight_args = program, sorted(set(weight_args))
        self.specs = program.graph_signature.input_specs
        nodes = program.graph.find_nodes(op="placeholder")
        fakes = [node.meta.get("val") for node in nodes]
        self.fakes = [part for fake in fakes for part in _take_apart(fake)]
        # For each plain tensor, the number of the program's input that it is part of.
        self.owners = [i for i, fake in enumerate(fakes) for _ in _take_apart(fake)]
        self.symbols = Symbols(self.fakes)
        has_guards = program._guards_code and self.symbols.in_shapes
        self._guards = getattr(program.module(), "_guards_fn", None) if has_guards else None
        with torch.no_grad():
            self.module, traced = aot_export_module(
                _Flat(program.graph_module, fakes),
                self.fakes,
                trace_joint=False,
                decompositions=list_decompositions(),
            )
        self.module.graph.eliminate_dead_code()
        # For each result of the graph, the input that it overwrites, or None if it is returned.
        self.targets: list[int | None] = [
            traced.user_inputs.index(name) for name in traced.user_inputs_to_mutate.values()
        ]
        # The returned values that are not tensors, by their positions among the results.
        self.numbers: dict[int, Any] = {}
        self._read_outputs()

    def _read_outputs(self) -> None:
        names = [spec.target or spec.arg.name for spec in self.specs]
        place = 0
        outputs = self.program.graph.output_node().args[0]
        for spec, node in zip(self.program.graph_signature.output_specs, outputs, strict=True):
            if spec.kind != OutputKind.USER_OUTPUT:
                self.targets.append(self.owners.index(names.index(spec.target)))
                continue
            if not isinstance(node, fx.Node):
                self.numbers[place] = node
            elif is_number(node):
                self.numbers[place] = node.meta["val"]
            else:
                self.targets.append(None)
            place += 1

    def find_weights(self) -> set[int]:
        positional = self.program.call_spec.in_spec.child(0).children()
        if not all(0 <= index < len(positional) for index in self.weight_args):
            raise Error(f"weight_args is {self.weight_args}, but there are {len(positional)}")
        marks = (
            i in self.weight_args for i, t in enumerate(positional) for _ in range(t.num_leaves)
        )
        is_fixed = [s.kind != InputKind.USER_INPUT or next(marks, False) for s in self.specs]
        return {
            index
            for index, owner in enumerate(self.owners)
            if is_fixed[owner] and index not in self.targets
        }

    def find_bounds(self, max_m: int) -> dict[Size, int]:
        bounds = {}
        for fake, owner in zip(self.fakes, self.owners, strict=True):
            for dim, size in list_sizes(fake):
                for symbol in getattr(size, "free_symbols", ()):
                    upper = self.program.range_constraints[symbol].upper
                    if not upper.is_Integer and not max_m and dim is not None:
                        raise Error(
                            f"dimension {dim} of '{self.specs[owner].arg.name}' has no bound; "
                            "export it with Dim(name, max=...), or pass max_m"
                        )
                    bounds[symbol] = int(upper) if upper.is_Integer else max_m
        return bounds

    def find_state(self) -> dict[int, torch.Tensor]:
        """The plain tensors of the parameters, buffers and constants, by input number."""
        state = self.program.state_dict | self.program.constants
        return {
            self.owners.index(owner) + offset: part
            for owner, spec in enumerate(self.specs)
            if spec.kind != InputKind.USER_INPUT
            for offset, part in enumerate(_take_apart(state[spec.target]))
        }

    def gather(self, given: Sequence[Any]) -> list[Any]:
        """The graph's inputs: the program's state, and the leaves of the caller's arguments."""
        state, leaves = self.program.state_dict | self.program.constants, iter(given)
        values = [
            next(leaves) if spec.kind == InputKind.USER_INPUT else state[spec.target]
            for spec in self.specs
        ]
        return [part for value in values for part in _take_apart(value)]

    def flatten(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Any]:
        tree = self.program.call_spec.in_spec
        try:
            return list(tree.flatten_up_to((tuple(args), dict(kwargs))))
        except ValueError as error:
            raise TypeError(f"the arguments are not like those of the export: {error}") from None

    def check(self, inputs: Sequence[Any], bounds: dict[Size, int]) -> dict[Size, int]:
        """Checks each input against the export, and returns the value of each symbol."""
        if len(inputs) != len(self.fakes):
            raise TypeError("an argument is of another tensor subclass than in the export")
        names = [self.specs[owner].arg.name for owner in self.owners]
        for name, x, fake in zip(names, inputs, self.fakes, strict=True):
            if not isinstance(fake, torch.Tensor):
                if not isinstance(fake, torch.SymInt) and x != fake:
                    raise Error(f"'{name}' is {x!r}, but was exported as {fake!r}")
            elif not isinstance(x, torch.Tensor):
                raise TypeError(f"'{name}' is a {type(x).__name__}, and not a tensor")
            elif x.dtype != fake.dtype or x.ndim != fake.ndim:
                raise Error(
                    f"'{name}' is {x.dtype} of rank {x.ndim}, "
                    f"but must be {fake.dtype} of rank {fake.ndim}"
                )
        sizes = self.symbols.read(inputs)
        for name, x, fake in zip(names, inputs, self.fakes, strict=True):
            for dim, size in list_sizes(fake):
                if dim is None:
                    continue
                found = f"dimension {dim} of '{name}' is {x.shape[dim]}"
                if x.shape[dim] != evaluate(size, sizes):
                    raise Error(f"{found}, but must be {evaluate(size, sizes)}")
                if x.shape[dim] > evaluate(size, bounds):
                    raise Error(f"{found}, which is past its bound of {evaluate(size, bounds)}")
                # PyTorch itself lets 0 and 1 through where tracing assumed at least 2.
                limits = self.program.range_constraints.get(size)
                if limits is not None and limits.lower > 2 and x.shape[dim] < limits.lower:
                    raise Error(f"{found}, but was exported as at least {limits.lower}")
        return sizes

    def check_guards(self, given: Sequence[Any]) -> None:
        """Checks what tracing assumed of the sizes, such as that one is even."""
        try:
            if self._guards is not None:
                self._guards(*given)
        except AssertionError as error:
            raise Error(f"the program was not exported for these sizes: {error}") from None

    def finish(self, results: Sequence[Any], inputs: Sequence[Any], sizes: dict[Size, int]) -> Any:
        leaves = [x for x, target in zip(results, self.targets, strict=True) if target is None]
        with torch.no_grad():
            for result, target in zip(results, self.targets, strict=True):
                if target is not None:
                    inputs[target].copy_(result)
        for place, number in self.numbers.items():
            leaves.insert(place, read_number(number, sizes))
        return _pytree.tree_unflatten(leaves, self.program.call_spec.out_spec)


class ExportedSession:
    """Called like the module, but without the arguments in `weight_args`."""

    def __init__(self, plan: ExportedPlan, weights: Sequence[Any], settings: Mapping[str, Any]):
        self._signature, self._bounds, self._weights = plan._signature, plan._bounds, weights
        settings = {"threads": torch.get_num_threads(), **settings}
        load = functools.partial(CompiledPlan.load, plan, **settings)
        self._runner = Runner(plan._program, plan._weights, load)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        whole = list(args)
        for index, weight in zip(self._signature.weight_args, self._weights, strict=False):
            whole.insert(index, weight)
        given = self._signature.flatten(whole, kwargs)
        inputs = self._signature.gather(given)
        sizes = self._signature.check(inputs, self._bounds)
        self._signature.check_guards(given)
        if torch.is_grad_enabled() and any(getattr(x, "requires_grad", False) for x in given):
            raise Error("a plan gives no gradients; detach its arguments, or use torch.compile")
        if (session := self._runner.pack(inputs)) is None:
            raise Error("zero points that were all 0 have changed; compile the program again")
        return self._signature.finish(self._runner.run(session, inputs, sizes), inputs, sizes)


class ExportedPlan(CompiledPlan):
    """The plan of an exported program, which holds the program's parameters as its weights."""

    def __init__(
        self,
        program: torch.export.ExportedProgram,
        weight_args: Sequence[int],
        options: Mapping[str, Any],
    ) -> None:
        self._signature = _Signature(program, weight_args)
        self._bounds = self._signature.find_bounds(options["max_m"])
        self._weights = self._signature.find_weights()
        known = self._signature.find_state()
        importer = Importer(
            self._signature.module, options, weights={i: known.get(i) for i in self._weights}
        )
        try:
            self._program = importer.write_program(self._bounds, keeps_strides=False)
        except Unsupported as error:
            raise Error(str(error)) from None
        plan = compile(self._program.text, **options)
        super().__init__(plan._compilation, plan._inputs, None, options["device"])

    @functools.cached_property
    def _own_session(self) -> ExportedSession:
        return ExportedSession(self, (), {})

    def load(self, *weights: Any, **settings: Any) -> ExportedSession:  # type: ignore[override]
        """Takes the arguments in `weight_args`, and the settings of `Plan.load`."""
        if len(weights) != len(self._signature.weight_args):
            raise Error(
                f"the plan takes {len(self._signature.weight_args)} weights, but got {len(weights)}"
            )
        return ExportedSession(self, weights, settings)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Takes the module's arguments. Weights are packed again only when they have changed."""
        return self._own_session(*args, **kwargs)
