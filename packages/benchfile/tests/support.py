"""Rows as the text of a file."""

import csv
import io
import json


def delimited(rows, *, header=True, **dialect):
    out = io.StringIO()
    lines = [list(rows[0])] * header + [list(row.values()) for row in rows]
    csv.writer(out, **{"lineterminator": "\n"} | dialect).writerows(lines)
    return out.getvalue()


def jsonl(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)
