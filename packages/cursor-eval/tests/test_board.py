import json

import pytest
from toys import write_raw

import cursor_eval
from cursor_eval import board
from custody import CheckFailed, sha256_file

from .helpers import CASES, GOLDS


def test_the_generated_board_has_the_contracts_hashes(cli, tmp_path):
    written = cli("cursor-eval", "board", "--out", "board.json", "--json").json
    assert sha256_file(tmp_path / "board.json") == "19a84165f15b19911fc8ef229022e47753833d703d77d1e8cc25db9dfc993474"
    assert written["rows_sha256"] == "4afc6c4b0c271ea2f723078ab183e8d1ac1851fd1728898384ef52275887b0e4"
    assert written["subset_sha256"] == "c48ad18103b7971e7cd3c29be172ed40baccaa10d5d255011a22d3c023dc17e6"
    assert (written["case_count"], written["transition_count"], len(CASES), len(GOLDS)) == (256, 704, 64, 176)


def test_a_base_conversion_gives_what_python_gives():
    (last,) = board.transitions({"question": "Convert the base-7 numeral 605 to base 10."})[-1:]
    assert (last.index, last.state, last.operation, last.operand, last.next_state) == (3, 294, "add", 5, int("605", 7))


@pytest.mark.parametrize(
    "change",
    [
        {"schedule": [["subtract", 34], ["multiply", 5]]},
        {"initial_state": 80},
        {"answer": 370},
        {"question": "Compute 81 times 6, then subtract 34."},
        {"question": "What is 81 times 5, less 34?"},
    ],
)
def test_a_schedule_that_the_question_does_not_state_is_refused(change):
    board.require_reconstructed(CASES[0])
    with pytest.raises(CheckFailed):
        board.require_reconstructed({**CASES[0], **change})


def test_a_board_on_disk_must_be_the_contracts_to_the_byte(tmp_path):
    model, path = write_raw(tmp_path), cursor_eval.write_board(out=tmp_path / "board.json")["path"]
    assert cursor_eval.plan(**model, source=path)["resource_ledger"]["sampled_token_cap"] == 16_896
    (tmp_path / "compact.json").write_text(json.dumps(board.generate()))
    with pytest.raises(CheckFailed, match="not the pinned file"):
        cursor_eval.plan(**model, source=tmp_path / "compact.json")
