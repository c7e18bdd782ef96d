"""From a graph of functional ATen ops to a function in StableHLO and `sl`."""

from __future__ import annotations

import dataclasses
import json
import operator
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import sympy
import torch
from torch import fx
from torch.fx.experimental.symbolic_shapes import optimization_hint
from torch.utils import _pytree

from scaleloom._torch.ir import Builder, Shape, Size, Unsupported, Value, simplify, write_size
from scaleloom._torch.scaled import Scaled
from scaleloom._torch.sizes import Symbols, decide_extremes, get_expression
from scaleloom._torch.tensors import get_element, to_array

_Translation = TypeVar("_Translation", bound=Callable[..., Any])
_TRANSLATIONS: dict[str, tuple[Callable[..., Any], bool]] = {}
_SYMBOLIC = (torch.SymInt, torch.SymBool, torch.SymFloat)


def translates(*names: str, takes_scaled: bool = False) -> Callable[[_Translation], _Translation]:
    """Registers `f(importer, *arguments)` for ops such as `add`, or overloads such as `max.dim`.

    It gets every argument of the op's schema, in order: tensors as `Value`s, and symbolic ints as
    sympy's. Unless it `takes_scaled`, scaled operands are dequantized for it.
    """

    def register(function: _Translation) -> _Translation:
        _TRANSLATIONS.update(dict.fromkeys(names, (function, takes_scaled)))
        return function

    return register


def is_number(node: fx.Node) -> bool:
    """Whether `node` is a number, such as a size. Its symbolic value replaces any translation."""
    return isinstance(node.meta.get("val"), (*_SYMBOLIC, int, float))


def find_source(node: fx.Node) -> tuple[str, int] | None:
    """The innermost line outside PyTorch that made `node`."""
    frames = re.findall(r'File "([^"]+)", line (\d+)', node.meta.get("stack_trace") or "")
    own = [frame for frame in frames if not re.search(r"/torch(ao)?/", frame[0])]
    return next(((file, int(line)) for file, line in reversed(own or frames)), None)


def describe_refusal(node: fx.Node, reason: Unsupported) -> str:
    source = find_source(node)
    where = f"{source[0]}:{source[1]}: " if source else ""
    name = getattr(node.target, "__name__", node.target)
    namespace = getattr(node.target, "namespace", "")
    return f"{where}'{namespace}{namespace and '.'}{name}' is not supported {reason}".rstrip()


@dataclasses.dataclass(frozen=True)
class Argument:
    """An argument of the plan: the graph's input `index`, or else the symbolic `size`.

    A size that is an extent is passed as the length of a dummy vector, and any other number as a
    scalar.
    """

    value: Value
    index: int | None = None
    size: Size = None


@dataclasses.dataclass(frozen=True)
class Program:
    text: str
    arguments: list[Argument]
    bounds: dict[Size, int]
    # The type of each result, and the permutation that gives it PyTorch's strides.
    results: list[tuple[torch.dtype, list[int] | None]]
    # The messages of the run-time checks. If there are any, one more result says which failed.
    faults: list[str]
    # The inputs that the program assumes to be all zeros.
    zeros: set[int]


class Importer(Builder):
    """Translates one graph. Translations get it as their first argument, `g`.

    While an op is translated, `node` is that op, and `result` its fake result. `shape` and
    `element` describe that result, or the first of several.
    """

    def __init__(
        self,
        module: fx.GraphModule,
        options: Mapping[str, Any],
        renamed: Mapping[Size, Size] | None = None,
        weights: Mapping[int, torch.Tensor | None] | None = None,
    ) -> None:
        """`renamed` replaces symbols by others or by numbers. `weights` is keyed by input index."""
        super().__init__(self._find_extent)
        self.options = options
        self.result: Any = None
        self.faults: list[tuple[str, Value]] = []
        self._module, self._weights = module, weights or {}
        self._renamed = {old: sympy.sympify(new) for old, new in (renamed or {}).items()}
        self._inputs = list(module.graph.find_nodes(op="placeholder"))
        self._symbols = Symbols([node.meta.get("val") for node in self._inputs])
        self._arguments: list[Argument] = []
        self._zeros: set[int] = set()
        self._where = ""
        self._examples: dict[Size, int] = {}
        # The upper bound of each extent.
        self._most: dict[Size, int] = {}
        # The extents whose bounds have decided a `min` or a `max`. The plan must check them.
        self._bounded: set[Size] = set()

    @property
    def shape(self) -> list[Size]:
        return self.get_shape(_pytree.tree_leaves(self.result)[0])

    @property
    def element(self) -> str:
        return get_element(_pytree.tree_leaves(self.result)[0].dtype)

    def get_shape(self, tensor: torch.Tensor) -> list[Size]:
        return [self._read_size(size) for size in tensor.shape]

    def _read_size(self, number: int | torch.SymInt) -> Size:
        size = get_expression(number)
        if isinstance(size, int):
            return size
        self._symbols.check(size)
        size = size.xreplace(self._renamed)
        if (decided := decide_extremes(size, self._most)) != size:
            self._bounded |= size.free_symbols & self._most.keys()
        return simplify(decided)

    def _add_argument(self, size: Size, shape: Shape, element: str) -> Value:
        for argument in self._arguments:
            if argument.size == size and argument.value.shape == tuple(shape):
                return argument.value
        self._arguments.append(Argument(self.declare(shape, element), size=size))
        return self._arguments[-1].value

    def _find_extent(self, size: Size) -> Value:
        holders = [a.value for a in self._arguments if size in a.value.shape]
        holder = holders[0] if holders else self._add_argument(size, [size], "i8")
        attribute = f"dimension = {holder.shape.index(size)} : i64"
        return self.emit("get_dimension_size", [holder], (), "i32", attribute)

    def scalar(self, number: Any, element: str) -> Value:
        """A tensor, a Python number or a symbolic one, in the type `element`."""
        if isinstance(number, Value):
            return self.convert(number, element)
        if isinstance(number, complex):
            raise Unsupported("on complex numbers")
        if not isinstance(number, sympy.Basic):
            return super().constant(number, element)
        if isinstance(number, sympy.Expr) and not number.is_integer:
            return self.convert(self._add_argument(number, (), "f64"), element)
        is_size = isinstance(number, sympy.Expr) and number.is_polynomial()
        if is_size and number.free_symbols <= self._symbols.in_shapes:
            return self.convert(self.size(number, "i64"), element)
        return self.convert(self._add_argument(number, (), "i64"), element)

    def constant(self, number: Any, element: str) -> Value:
        """Any number that an op is given may be symbolic, such as `1 / sqrt(x.shape[-1])`."""
        return self.scalar(number, element)

    def require(self, is_wrong: Value, message: str) -> None:
        """Makes the call raise if any element of `is_wrong` is true."""
        self.faults.append(
            (self._where + message, self.reduce("or", is_wrong, range(is_wrong.rank)))
        )

    def is_negative(self, index: Size) -> bool:
        """Whether an op's index is negative.

        Tracing has put a guard on a symbolic index's sign, so the example's holds for every call.
        """
        return (index if isinstance(index, int) else self._examples[index]) < 0

    def is_zero(self, x: Value) -> bool:
        """Whether `x` is a weight of zeros. The plan is then only used while it stays one."""
        index = next((a.index for a in self._arguments if a.value == x), None)
        if index is None or (known := self._weights.get(index)) is None or known.any():
            return False
        self._zeros.add(index)
        return True

    def declare_like(self, fake: Any) -> Any:
        if isinstance(fake, (list, tuple)):
            return [self.declare_like(item) for item in fake]
        if not isinstance(fake, torch.Tensor):
            return None
        if fake.layout != torch.strided or fake.device.type not in ("cpu", "cuda"):
            raise Unsupported(f"on a {fake.layout} tensor on '{fake.device}'")
        return self.declare(self.get_shape(fake), get_element(fake.dtype))

    def _embed(self, tensor: torch.Tensor) -> Value:
        element = "i8" if tensor.dtype == torch.bool else get_element(tensor.dtype)
        with torch._subclasses.fake_tensor.unset_fake_temporarily():
            dense = tensor.cpu().contiguous()
            data = to_array(dense).tobytes().hex()
        type = Value("", tuple(tensor.shape), element).type
        value = f'value = dense<"0x{data}"> : {type}' if data else f"value = dense<> : {type}"
        constant = self.emit("constant", [], tensor.shape, element, value)
        return self.convert(constant, get_element(tensor.dtype))

    def _look_up(self, node: fx.Node, values: dict[fx.Node, Any]) -> Any:
        if is_number(node):
            number = node.meta["val"]
            if isinstance(number, (torch.SymBool, torch.SymFloat)):
                self._symbols.check(number.node.expr)
                return number.node.expr.xreplace(self._renamed)
            if isinstance(number, torch.SymInt):
                self._examples[size := self._read_size(number)] = optimization_hint(number)
                return size
            return number
        if node.op == "get_attr":
            found = operator.attrgetter(node.target)(node.graph.owning_module)
            return self._embed(found) if isinstance(found, torch.Tensor) else found
        if isinstance(values[node], Unsupported):
            raise values[node]
        return values[node]

    def _translate(self, node: fx.Node, values: dict[fx.Node, Any]) -> Any:
        op = node.target
        args, kwargs = fx.map_arg((node.args, node.kwargs), lambda n: self._look_up(n, values))
        if op is operator.getitem:
            if (item := args[0][args[1]]) is None:
                raise Unsupported("on a result that only PyTorch computes")
            return item
        name = str(op).removeprefix("aten.")
        found = _TRANSLATIONS.get(name) or _TRANSLATIONS.get(name.rpartition(".")[0])
        if found is None:
            raise Unsupported("")
        translate, takes_scaled = found
        if isinstance(op, torch._ops.OpOverload):
            rest = op._schema.arguments[len(args) :]
            args = (*args, *(kwargs.get(a.name, a.default_value) for a in rest))
        if not takes_scaled:
            args = fx.node.map_aggregate(
                args, lambda x: x.dequantize(self) if isinstance(x, Scaled) else x
            )
        self.node, self.result = node, node.meta.get("val")
        expected = self.declare_like(self.result)
        source = find_source(node)
        self._where = f"{source[0]}:{source[1]}: " if source else ""
        file = json.dumps(source[0], ensure_ascii=False) if source else ""
        self.location = f" loc({file}:{source[1]}:0)" if source else ""
        result = translate(self, *args)
        if not isinstance(expected, list):
            return self._conform(result, expected)
        used = {user.args[1] for user in node.users if user.target is operator.getitem}
        if any(index >= len(result) for index in used):
            raise Unsupported("where all of its results are used")
        return [self._conform(*pair) for pair in zip(result, expected, strict=False)]

    def _conform(self, result: Any, expected: Value | None) -> Any:
        """Converts and reshapes a result to what PyTorch expects, so translations need not."""
        if not isinstance(result, Value) or expected is None:
            return result
        return self.reshape(self.convert(result, expected.element), expected.shape)

    def run(self, module: fx.GraphModule, inputs: Sequence[Any]) -> list[Any]:
        """Translates `module` inline. An `Unsupported` from it names the op and its source line."""
        values = dict(zip(module.graph.find_nodes(op="placeholder"), inputs, strict=True))
        for node in module.graph.nodes:
            if node.op == "call_function" and not is_number(node):
                try:
                    values[node] = self._translate(node, values)
                except Unsupported as reason:
                    raise Unsupported(describe_refusal(node, reason)) from None
        results = []
        for node in _pytree.tree_leaves(module.graph.output_node().args[0]):
            result = self._look_up(node, values)
            results.append(result.dequantize(self) if isinstance(result, Scaled) else result)
        return results

    def _declare_or_refuse(self, node: fx.Node) -> Any:
        try:
            return self.declare_like(node.meta.get("val"))
        except Unsupported as reason:
            return reason

    def find_refusals(self) -> dict[fx.Node, Unsupported]:
        """Tries to translate each op, and returns the reason for each that is unsupported."""
        values = {node: self._declare_or_refuse(node) for node in self._inputs}
        refusals = {}
        for node in self._module.graph.nodes:
            if node.op == "call_function" and not is_number(node):
                try:
                    values[node] = self._translate(node, values)
                except Unsupported as reason:
                    refusals[node], values[node] = reason, self._declare_or_refuse(node)
        return refusals

    def _find_order(self, fake: torch.Tensor) -> list[int]:
        """The dimensions as they lie in memory, slowest first."""
        long = [dim for dim, size in enumerate(self.get_shape(fake)) if size != 1]
        order = iter(sorted(long, key=lambda dim: -optimization_hint(fake.stride(dim))))
        return [next(order) if dim in long else dim for dim in range(fake.ndim)]

    def write_program(self, most: dict[Size, int], keeps_strides: bool) -> Program:
        """Translates the whole graph. `most` has each symbol's upper bound.

        With `keeps_strides`, results are laid out in memory as eager mode would lay them out.
        """
        self._most = {symbol: most[symbol] for symbol in self._symbols.in_shapes & most.keys()}
        inputs = [self._declare_or_refuse(node) for node in self._inputs]
        self._arguments = [Argument(x, i) for i, x in enumerate(inputs) if isinstance(x, Value)]
        values, results = self.run(self._module, inputs), []
        self.location = ""
        for index, node in enumerate(_pytree.tree_leaves(self._module.graph.output_node().args[0])):
            fake = node.meta["val"]
            order = self._find_order(fake) if keeps_strides else []
            values[index] = self.transpose(values[index], order)
            inverse = [order.index(dim) for dim in range(len(order))]
            results.append((fake.dtype, None if order == sorted(order) else inverse))
        if self.faults:
            values.append(self.concatenate([self.reshape(x, [1]) for _, x in self.faults], 0))
        lines, used = self.finish(values)
        arguments = [a for a in self._arguments if a.value.name in used]

        extents = [size for a in arguments for size in a.value.shape if not isinstance(size, int)]
        symbols = sorted(self._bounded.union(*(size.free_symbols for size in extents)), key=str)
        # The runtime reads each symbol off an argument's shape.
        for symbol in symbols:
            if symbol not in extents:
                arguments.append(Argument(self.declare([symbol], "i8"), size=symbol))
        bounds = {symbol: max(most[symbol], 1) for symbol in symbols}
        heads = []
        for argument in arguments:
            own = [write_size(size) for size in argument.value.shape if not isinstance(size, int)]
            marks = [f"sl.extents = {json.dumps(own)}"] if own else []
            marks += ["sl.weight"] if argument.index in self._weights else []
            heads.append(f"{argument.value.name}: {argument.value.type} {{{', '.join(marks)}}}")
        stated = ", ".join(f"{symbol} = {bound}" for symbol, bound in bounds.items())
        stated = stated and f"sl.bounds = {{{stated}}}"
        types = ", ".join(x.type for x in values)
        text = "\n  ".join(
            [
                f"func.func @main({', '.join(heads)}) -> ({types}) attributes {{{stated}}} {{",
                *lines,
                f"return {', '.join(x.name for x in values)} : {types}\n}}\n",
            ]
        )
        text += "".join(sorted(self.functions))
        return Program(text, arguments, bounds, results, [m for m, _ in self.faults], self._zeros)
