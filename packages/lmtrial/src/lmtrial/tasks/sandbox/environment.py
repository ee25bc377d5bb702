"""jinja2's sandbox, with every value that a template computes charged to a budget."""

import functools
from collections.abc import Callable, Iterator, Mapping
from contextvars import ContextVar
from typing import Any

import jinja2.sandbox
from jinja2 import nodes
from jinja2.runtime import Context, LoopContext
from jinja2.visitor import NodeTransformer

from benchfile import as_text
from lmtrial.tasks.sandbox.budget import Budget
from lmtrial.tasks.sandbox.growth import require_room_for_call, require_room_for_operator

_BUDGET: ContextVar[Budget] = ContextVar("budget")
# With a space in their names, no template can call these filters itself.
_CHARGED, _LOOPED = "charged value", "looped value"
_LOOKING_ONLY = ("length", "count", "first", "last")  # filters that take no longer on a long list


def rendered(template: str, values: Mapping[str, Any]) -> str:
    token = _BUDGET.set(Budget([template, values]))
    try:
        return _compiled(template).render(values)
    finally:
        _BUDGET.reset(token)


def evaluated(expression: str, values: Mapping[str, Any]) -> Any:
    """The value itself, such as a list, and not its text."""
    token = _BUDGET.set(Budget([expression, values]))
    try:
        value = vars(_compiled(as_statement(expression)).make_module(dict(values)))["result"]
        if isinstance(value, jinja2.Undefined):
            str(value)  # raises the error that names what is missing
        return list(value) if isinstance(value, Iterator) else value
    finally:
        _BUDGET.reset(token)


def as_statement(expression: str) -> str:
    """A template that computes the expression, which may stand in the braces that a template would need."""
    bare = expression.strip()
    if bare.startswith("{{") and bare.endswith("}}"):
        bare = bare[2:-2]
    return f"{{% set result = {bare} %}}"


@functools.lru_cache(maxsize=256)
def _compiled(template: str) -> jinja2.Template:
    sandbox = _Sandbox()
    tree = _Charging().visit(sandbox.parse(template))
    return sandbox.from_string(tree.set_environment(sandbox))


class _Sandbox(jinja2.sandbox.ImmutableSandboxedEnvironment):
    intercepted_binops = frozenset({"*", "**", "%"})

    def __init__(self) -> None:
        super().__init__(undefined=jinja2.StrictUndefined, keep_trailing_newline=True, finalize=_as_typed)
        self.policies["json.dumps_kwargs"] = {"ensure_ascii": False}
        del self.filters["random"], self.globals["lipsum"]  # a prompt must be the same each time
        self.filters = {name: _sized_first(name, function) for name, function in self.filters.items()}
        self.filters |= {_CHARGED: _charged, _LOOPED: _looped}

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        require_room_for_operator(_BUDGET.get(), operator, left, right)
        return super().call_binop(context, operator, left, right)

    def call(self, context: Context, function: Any, /, *arguments: Any, **keywords: Any) -> Any:
        subject = getattr(getattr(function, "__wrapped__", function), "__self__", None)
        if isinstance(subject, str | bytes | int | list | tuple):
            arguments = tuple(list(each) if isinstance(each, Iterator) else each for each in arguments)
            own = {name: value for name, value in keywords.items() if name not in ("_loop_vars", "_block_vars")}
            _BUDGET.get().spend_on(subject)
            require_room_for_call(_BUDGET.get(), function.__name__, subject, arguments, own)
        return super().call(context, function, *arguments, **keywords)


class _Charging(NodeTransformer):
    """Passes each expression's value through a filter that charges for it."""

    def generic_visit(self, node: nodes.Node, *arguments: Any, **keywords: Any) -> nodes.Node:
        node = super().generic_visit(node)
        if isinstance(node, nodes.For):
            node.iter = _through(_LOOPED, node.iter)
        elif isinstance(node, nodes.CallBlock):
            node.call = _uncharged(node.call)
        elif isinstance(node, nodes.Getattr | nodes.Getitem | nodes.Call) or (
            isinstance(node, nodes.Filter) and node.name in _LOOKING_ONLY
        ):
            node.node = _uncharged(node.node)  # to take one field of a row is not to use the whole row
        is_value = isinstance(node, nodes.Expr) and not isinstance(node, nodes.Slice | nodes.NSRef)
        return _through(_CHARGED, node) if is_value and getattr(node, "ctx", "load") == "load" else node


def _through(name: str, node: nodes.Node) -> nodes.Filter:
    return nodes.Filter(node, name, [], [], None, None, lineno=node.lineno)


def _uncharged(node: Any) -> Any:
    is_lookup = isinstance(node, nodes.Filter) and not isinstance(
        node.node, nodes.Filter | nodes.BinExpr | nodes.Concat
    )
    return node.node if is_lookup and node.name == _CHARGED else node


@jinja2.pass_context  # which keeps the compiler from calling it beforehand, on constants
def _charged(context: Context, value: Any) -> Any:
    budget = _BUDGET.get()
    budget.spend_on(value)
    if not isinstance(value, str | LoopContext) and isinstance(value, Iterator):
        return (_charged(context, each) for each in value)
    return value


@jinja2.pass_context
def _looped(context: Context, value: Any) -> Any:
    """The items of a list were charged with it. Those of a text, or of a dict's view, were not."""
    if not isinstance(value, list | tuple | range | dict | Iterator | jinja2.Undefined) and hasattr(value, "__len__"):
        _BUDGET.get().spend(steps=len(value))
    return value


def _sized_first(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    """Some filters are given jinja2's context before their value."""
    place = int(hasattr(function, "jinja_pass_arg"))

    @functools.wraps(function)
    def sized(*arguments: Any, **keywords: Any) -> Any:
        before, subject, after = arguments[:place], arguments[place], arguments[place + 1 :]
        if name == "join" and isinstance(subject, Iterator):
            subject = list(subject)
        require_room_for_call(_BUDGET.get(), name, subject, after, keywords)
        return function(*before, subject, *after, **keywords)

    return sized


def _as_typed(value: object) -> object:
    """A missing value is empty, and not "None"; 1.50 stays 1.50."""
    if callable(value) and not isinstance(value, jinja2.Undefined):
        raise TypeError("it prints a method, not a field: write row['NAME'] for a field, or add () to call the method")
    return as_text(value) if value is None or isinstance(value, float) else value
