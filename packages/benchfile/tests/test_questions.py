import json
import subprocess
import sys

from benchfile import FileQuestion, Layout, read_questions


def test_questions_come_in_file_order_with_their_row_and_stem():
    rows = [
        {"id": "z", "input": "Which?\nOptions:\n(A) one\n(B) two", "target": "(B)", "subject": "sums"},
        {"id": "m", "input": "No options here.", "target": "(A)"},
        {"id": "a", "input": "A story.\n\nAnd so?\n\nA. yes\nB. no\nThink first.", "target": "(A)"},
    ]
    file = read_questions(json.dumps(rows).encode(), Layout(), source="q.json")
    assert file.questions == (
        FileQuestion("z", "sums", ("one", "two"), 1, 0, "Which?"),
        FileQuestion("a", None, ("yes", "no"), 0, 2, "A story.\n\nAnd so?\nThink first."),
    )
    assert [(drop.id, drop.reason, drop.place) for drop in file.dropped] == [("m", "too_few_options", "item 2")]
    assert (file.option_columns, file.key_column, file.key_kind) == (("input",), "target", "letter")
    assert (file.id_column, file.category_column, file.header, file.key_first) == ("id", "subject", True, False)


def test_the_package_loads_no_numerical_library():
    code = "import sys, benchfile; sys.exit(bool({'numpy', 'numba'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
