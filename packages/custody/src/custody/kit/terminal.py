"""The edge of every command: the error boundary, `--json`, tables and progress. Users' text stays text."""

import contextlib
import itertools
import json
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Annotated, NoReturn, TextIO

import typer

from custody.errors import BadInput, CustodyError, RunFailed

JsonFlag = Annotated[bool, typer.Option("--json", help="Print one JSON value on stdout.")]
CLOSED_PIPE = 141  # what a shell reports for SIGPIPE
# Printable to Python, and yet invisible: a joiner, fillers, variation selectors and the empty Braille cell.
_BLANK = re.compile(
    r"[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0\U000e0100-\U000e01ef]"
)


def new_app(help: str) -> typer.Typer:
    return typer.Typer(
        help=help, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None
    )


def run_app(app: typer.Typer, name: str, arguments: Sequence[str] | None = None) -> None:
    """Run a command line to its exit. A failure that we foresee prints its message and no traceback."""
    words = sys.argv[1:] if arguments is None else list(arguments)
    stdout = sys.stdout  # after a closed pipe, typer puts a wrapper in its place
    try:
        _refuse_repeats(app, words)
        app(args=arguments, prog_name=name)
    except CustodyError as error:
        _fail(words, str(error), error.exit_code)
    except (OSError, MemoryError) as error:
        _fail(words, str(error) or "out of memory", RunFailed.exit_code)
    except SystemExit as stop:
        if isinstance(stop.__context__, BrokenPipeError):  # typer and rich exit with 1, which is a verdict
            sys.exit(CLOSED_PIPE)
        raise
    finally:
        with _reader_may_leave(stdout):
            stdout.flush()


def printable(text: str) -> str:
    """One line, in which control and invisible characters show as escapes, and cannot hide or steer the terminal."""
    shown = "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)
    return _BLANK.sub(lambda found: ascii(found[0])[1:-1], shown)


def say(*lines: str) -> None:
    with _reader_may_leave(sys.stdout):
        for line in lines:
            typer.echo(_encodable(printable(line)))


def warn(message: str, *, label: str = "warning") -> None:
    with _reader_may_leave(sys.stderr):
        typer.echo(f"{label}: " + "\n".join(map(printable, message.split("\n"))), err=True)


def print_json(value: object) -> None:
    with _reader_may_leave(sys.stdout):
        typer.echo(json.dumps(value, sort_keys=True, indent=2, allow_nan=False))


def print_result(as_json: bool, value: object, *lines: str) -> None:
    if as_json:
        print_json(value)
    else:
        say(*lines)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]], *, left: int = 1) -> None:
    """The first `left` columns are words; the rest are figures, set to the right."""
    from rich import box  # rich takes longer to import than most commands take to run
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for index, title in enumerate(header):
        table.add_column(Text(printable(title)), justify="left" if index < left else "right", overflow="fold")
    for row in rows:
        table.add_row(*(Text(_encodable(printable(str(cell)))) for cell in row))
    console = Console(width=None if sys.stdout.isatty() else 200)
    with console.capture() as drawn:
        console.print(table)
    with _reader_may_leave(sys.stdout):
        typer.echo(drawn.get(), nl=False)


@contextlib.contextmanager
def progress(description: str, total: int, *, shown: bool = True) -> Iterator[Callable[[int], None]]:
    """Yields a function that advances a bar on stderr, which shows only on a terminal."""
    if not shown or not sys.stderr.isatty():
        yield lambda steps: None
        return
    from rich import progress as bars
    from rich.console import Console

    columns = (bars.TextColumn("{task.description}", markup=False), bars.BarColumn(), bars.MofNCompleteColumn())
    clocks = (bars.TimeElapsedColumn(), bars.TimeRemainingColumn())
    with bars.Progress(*columns, *clocks, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task(printable(description), total=total)
        yield lambda steps: bar.advance(task, steps)


def _fail(words: Sequence[str], message: str, exit_code: int) -> NoReturn:
    """A failed check is `verify`'s answer, so under --json it is a JSON value too."""
    warn(message, label="error")
    if words and words[0] == "verify" and "--json" in itertools.takewhile("--".__ne__, words):
        print_json({"ok": False, "error": message, "exit_code": exit_code})
    sys.exit(exit_code)


@contextlib.contextmanager
def _reader_may_leave(stream: TextIO) -> Iterator[None]:
    """After `| head` has its lines, the rest goes nowhere, and the command ends its work with its own exit code."""
    try:
        yield
    except BrokenPipeError:
        nowhere = os.open(os.devnull, os.O_WRONLY)
        os.dup2(nowhere, stream.fileno())
        os.close(nowhere)


def _encodable(text: str) -> str:
    encoding = sys.stdout.encoding or "utf-8"
    return text.encode(encoding, "backslashreplace").decode(encoding)


def _refuse_repeats(app: typer.Typer, arguments: Sequence[str]) -> None:
    """The parser would keep the last of two values, and drop the other in silence."""
    commands = getattr(typer.main.get_command(app), "commands", {})
    if not arguments or arguments[0] not in commands:
        return
    options = {flag: each for each in commands[arguments[0]].params for flag in (*each.opts, *each.secondary_opts)}
    words, seen = iter(arguments[1:]), set()
    for word in itertools.takewhile("--".__ne__, words):
        flag, attached, _ = word.partition("=")
        if flag.startswith("-") and (option := options.get(flag)):
            if option.name in seen and not option.multiple:
                raise BadInput(f"{flag} is given twice, and takes one value")
            seen.add(option.name)
            if not option.is_flag and not attached:
                next(words, None)
