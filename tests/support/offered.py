"""All that the packages offer, a fact a line. Run as a script, this adds what is new to `tests/released`."""

import ast
import dataclasses
import importlib
import inspect
import re
import typing
from pathlib import Path
from unittest import mock

import typer

ROOT = Path(__file__).parents[2]
LISTS = ROOT / "tests" / "released"
PACKAGES = sorted(path.parent.name for path in ROOT.glob("packages/*/src/*/py.typed"))
PROGRAMS = sorted(path.parent.name for path in ROOT.glob("packages/*/src/*/cli.py"))


def offered(package):
    module = importlib.import_module(package)
    facts, seen = set(commands(package) if package in PROGRAMS else ()), set()
    for name in module.__all__:
        facts.add(f"name {package}.{name}")
        facts.update(described(f"{package}.{name}", getattr(module, name), seen))
    return facts


def released(package):
    path = LISTS / f"{package}.txt"
    return set(path.read_text().splitlines()) if path.exists() else set()


def lost(package):
    """What was released and is no longer offered. A call or a command may require less than it did."""
    today = offered(package)
    needs = dict(filter(None, map(requirement, today)))

    def requires_no_more(fact):
        subject, needed = requirement(fact) or (None, None)
        return subject in needs and needs[subject] <= needed

    return {fact for fact in released(package) - today if not requires_no_more(fact)}


def requirement(fact):
    """The subject of a fact about required arguments, with their names or places. Any other fact gives None."""
    if found := re.fullmatch(r"(.*) requires (?:(\d+) arguments and )?(\[.*\])", fact):
        return found[1], {*range(int(found[2] or 0)), *ast.literal_eval(found[3])}
    return None


def subcommands(package):
    with mock.patch.object(typer.Typer, "__call__", autospec=True) as called:
        importlib.import_module(f"{package}.cli").main(["--help"])
    return typer.main.get_command(called.call_args.args[0]).commands


def commands(package):
    for name, command in subcommands(package).items():
        words = f"{package.replace('_', '-')} {name}"
        arguments = [each for each in command.params if each.param_type_name == "argument"]
        flags = [each for each in command.params if each.param_type_name == "option"]
        required = [each.opts[0] for each in flags if each.required]
        yield f"command {words} requires {sum(each.required for each in arguments)} arguments and {sorted(required)}"
        for place, argument in enumerate(arguments):
            yield f"command {words} argument {place}"
            if argument.nargs == -1:
                yield f"command {words} argument {place} repeats"
        for flag in flags:
            for spelling in (*flag.opts, *flag.secondary_opts):
                yield f"flag {words} {spelling} {'is a switch' if flag.is_flag else 'takes a value'}"
            if flag.multiple:
                yield f"flag {words} {flag.opts[0]} repeats"
            usage = flag.get_help_record(command.context_class(command))[0]
            for choices in re.findall(r"[a-z0-9_]+(?:\|[a-z0-9_]+)+", usage):
                yield from (f"flag {words} {flag.opts[0]} takes {choice}" for choice in choices.split("|"))


def described(name, value, seen):
    if inspect.isclass(value):
        yield from members(name, value, seen)
    elif callable(value) and not typing.get_origin(value):  # an alias of a type is not called
        yield from arguments(name, value)


def arguments(name, function):
    parameters = [each for each in inspect.signature(function).parameters.values() if each.name != "self"]
    named = [each for each in parameters if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]
    yield f"call {name} requires {[each.name for each in named if each.default is each.empty]}"
    for place, each in enumerate(parameters):
        if each.kind is each.VAR_KEYWORD:
            for options in typing.get_args(each.annotation):
                yield from (f"argument {name} {key}" for key in options.__annotations__)
            continue
        yield f"argument {name} {each.name}"
        if each.kind is each.POSITIONAL_OR_KEYWORD:
            yield f"argument {name} {each.name} stands at {place}"
        if each.default is not None and isinstance(each.default, str | int | float | tuple):
            yield f"argument {name} {each.name} defaults to {each.default!r}"


def members(name, kind, seen):
    """A class's fields and methods, and those of each class that a field hands out."""
    seen.add(kind)
    if issubclass(kind, Exception):
        yield from (f"class {name} is a {base.__name__}" for base in kind.__mro__[1:-3])
    if dataclasses.is_dataclass(kind):
        yield from arguments(name, kind)
        for field in dataclasses.fields(kind):
            yield f"field {name}.{field.name}"
            if dataclasses.is_dataclass(field.type) and field.type not in seen and not is_exported(field.type):
                yield from members(f"{name}.{field.name}", field.type, seen)
    for key, member in inspect.getmembers(kind):
        if key.startswith("_") or hasattr(Exception, key) or key in getattr(kind, "__dataclass_fields__", ()):
            continue
        if callable(member):
            yield from arguments(f"{name}.{key}", member)
        else:
            yield f"field {name}.{key}"


def is_exported(kind):
    return kind.__name__ in importlib.import_module(kind.__module__.partition(".")[0]).__all__


if __name__ == "__main__":
    for package in PACKAGES:
        facts = sorted(released(package) | offered(package))
        (LISTS / f"{package}.txt").write_text("".join(f"{fact}\n" for fact in facts))
