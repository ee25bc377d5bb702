import json

from toys import raw_checkpoint, write_raw

import cursor_eval
from cursor_eval.arms import ARMS, A, C

from .helpers import GOLDS, Script, always_add, scripted_run


def test_parses_scores_and_summaries_equal_the_authors(shared_data, tmp_path):
    reference = json.loads((shared_data / "raw260k" / "cursor_scripted.json").read_text())
    expected = [step[arm] for row in reference["rows"] for step in row["steps"] for arm in ARMS]
    script, model = (
        Script([call["response"] for call in expected]),
        write_raw(tmp_path, raw_checkpoint(vocab_size=1024)),
    )
    result = cursor_eval.verify(scripted_run(script, model, tmp_path / "r.json").path).result
    assert result["summary"] == reference["summary"]
    assert [(row["id"], row["family"]) for row in result["rows"]] == [
        (row["id"], row["family"]) for row in reference["rows"]
    ]
    found = [step[arm] for row in result["rows"] for step in row["steps"] for arm in ARMS]
    assert [{key: ours[key] for key in theirs} for ours, theirs in zip(found, expected, strict=True)] == expected


def test_a_constant_answer_never_beats_the_best_constant_and_no_number_is_a_float(tmp_path):
    sealed = scripted_run(Script(always_add()), write_raw(tmp_path), tmp_path / "r.json")
    counts, best = sealed.result["summary"]["by_arm"][C.name], sealed.result["baselines"]
    assert all(counts[metric]["numerator"] <= best[metric]["numerator"] for metric in best)
    assert [best[name]["numerator"] for name in ("operation_correct", "operand_correct")] == [64, 24]
    assert counts["operation_correct"] == {"numerator": 64, "denominator": 176}
    floats = []
    json.loads(sealed.path.read_text(), parse_float=floats.append)
    assert floats == []


def test_with_some_arms_only_their_counts_and_pairs_are_given(tmp_path):
    right = [json.dumps({"operation": gold.operation, "operand": gold.operand}) for gold in GOLDS]
    script = Script([response for answer in right for response in (answer, "no")])
    model = write_raw(tmp_path, raw_checkpoint(vocab_size=1024))
    summary = scripted_run(script, model, tmp_path / "r.json", arms="b,a").result["summary"]
    (cells,) = summary["paired_comparisons"].values()
    assert (cells["left_metric"], cells["left_only_correct"], cells["total"]) == (
        f"{A.name}.selection_correct",
        176,
        176,
    )
    assert (summary["model_calls"], summary["state_update_conditionals"]) == (352, None)
