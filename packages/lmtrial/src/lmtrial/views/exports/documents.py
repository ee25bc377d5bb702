"""The report's tables for a paper, in Markdown and in TeX."""

import dataclasses
import math
import re
from collections.abc import Iterable, Iterator

from custody.kit.terminal import printable
from lmtrial.findings import Findings
from lmtrial.folder.results import last_digest
from lmtrial.views.cautions import cautions
from lmtrial.views.escapes import as_written
from lmtrial.views.main_table import main_table
from lmtrial.views.methods import methods
from lmtrial.views.table import Table
from lmtrial.views.tables import all_tables

_TEX_ROWS, _TEX_COLUMNS = 40, 6  # what a page holds
_TEX_FLOATS = 12  # how many may wait for a place
_TEX = str.maketrans(
    {
        **{character: f"\\{character}" for character in "#$%&_{}"},
        **{character: f"{{{character}}}" for character in "[]*"},  # a row's end would take these as its options
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "`": r"\textasciigrave{}",
        '"': r"\textquotedbl{}",
        "−": "$-$",
        "±": r"$\pm$",
        "–": "--",
        "“": "``",
        "”": "''",
    }
)


def markdown(findings: Findings) -> bytes:
    blocks = [f"# {_markdown(findings.result.title)}"]
    for table in [main_table(findings), *all_tables(findings)]:
        rule = "|" + "".join(" --- |" if at < table.left else " ---: |" for at in range(len(table.header)))
        head, *rows = (f"| {' | '.join(_markdown(str(each)) for each in row)} |" for row in (table.header, *table.rows))
        blocks += [f"## {_markdown(table.title)}", "\n".join([head, rule, *rows]), *map(_markdown, table.notes)]
    for title, paragraphs in _prose(findings):
        blocks += [f"## {title}", *map(_markdown, paragraphs)]
    return ("\n\n".join(blocks) + "\n").encode()


def tex(findings: Findings) -> bytes:
    """A whole document. A table that is copied out of it needs only booktabs and graphicx."""
    body = [rf"\section*{{{_tex(findings.result.title)}}}"]
    for title, paragraphs in _prose(findings):
        body += [rf"\subsection*{{{title}}}", *map(_tex, paragraphs)]
    floats = (_tex_float(piece) for table in [main_table(findings), *all_tables(findings)] for piece in _pieces(table))
    for number, each in enumerate(floats, 1):
        body += [each, *([r"\clearpage"] if number % _TEX_FLOATS == 0 else [])]
    text = "\n\n".join(body)
    lines = [
        r"\documentclass{article}",
        r"\usepackage[T1]{fontenc}",
        r"\usepackage[margin=2.5cm]{geometry}",
        r"\usepackage{booktabs,graphicx}",
        *_tex_fallbacks(text),
        r"\begin{document}",
        r"\sloppy",
        text,
        r"\end{document}",
    ]
    return ("\n".join(lines) + "\n").encode()


def _prose(findings: Findings) -> Iterator[tuple[str, list[str]]]:
    if found := cautions(findings):
        yield "Warnings", found
    yield "Methods", [methods(findings)]
    digest = last_digest(findings.marker.archive)
    yield "Digest", [f"These figures are those of the result whose digest is {digest}. lmtrial verify checks it."]


def _markdown(text: str) -> str:
    escaped = re.sub(r"[\\`*\[\]|~$#@]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.", r"\\\g<0>", as_written(text))
    return escaped.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def _tex(text: str) -> str:
    """Doubled hyphens, commas and quotes are kept apart, or the font would join them into another character."""
    return re.sub(r"([-,'])(?=\1)", "\\1\0", printable(text)).translate(_TEX).replace("\0", "{}")


def _pieces(table: Table) -> list[Table]:
    """Small enough to be read on a page. Each keeps the first column, and the last has the notes."""
    count = len(table.header) - 1
    width = math.ceil(count / math.ceil(count / _TEX_COLUMNS))
    pieces = [
        Table(
            f"{table.title}{', continued' if top or left > 1 else ''}",
            [table.header[0], *table.header[left : left + width]],
            [[row[0], *row[left : left + width]] for row in table.rows[top : top + _TEX_ROWS]],
            left=table.left if left == 1 else 1,
        )
        for left in range(1, count + 1, width)
        for top in range(0, len(table.rows), _TEX_ROWS)
    ]
    return [*pieces[:-1], dataclasses.replace(pieces[-1], notes=table.notes)]


def _tex_float(table: Table) -> str:
    return "\n".join(
        [
            r"\begin{table}[htbp]",
            rf"\caption{{{_tex(table.title)}}}",
            r"\medskip\centering\small",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            rf"\begin{{tabular}}{{{'l' * table.left}{'r' * (len(table.header) - table.left)}}}",
            r"\toprule",
            _tex_row(table.header),
            r"\midrule",
            *map(_tex_row, table.rows),
            r"\bottomrule",
            r"\end{tabular}}",
            r"\par\smallskip\footnotesize\raggedright",
            *(rf"{_tex(note)}\par" for note in table.notes),
            r"\end{table}",
        ]
    )


def _tex_row(values: Iterable[object]) -> str:
    return " & ".join(_tex(str(value)) for value in values) + r" \\"


def _tex_fallbacks(text: str) -> list[str]:
    """pdfLaTeX stops at a character that it has no glyph for, so such a one is set as its code point."""
    declarations = [
        rf"\ifcsname u8:\detokenize{{{each}}}\endcsname\else"
        rf"\DeclareUnicodeCharacter{{{ord(each):04X}}}{{{{[U+{ord(each):04X}]}}}}\fi"
        for each in sorted(set(text))
        if not each.isascii()
    ]
    return [r"\ifdefined\DeclareUnicodeCharacter", *declarations, r"\fi"] if declarations else []
