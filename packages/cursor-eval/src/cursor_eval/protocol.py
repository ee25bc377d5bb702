"""The operation-cursor protocol, as lmscore's runner calls it."""

from collections.abc import Mapping, Sequence
from typing import Any

from cursor_eval import audit, board, evaluate
from cursor_eval.arms import parse_arms
from cursor_eval.evaluate import Job
from cursor_eval.formats.cursor_v1 import MAX_NEW, BoardCase, DerivedCounts, Transcript
from cursor_eval.ledger import ledger
from cursor_eval.settings import CursorOptions, CursorSettings
from cursor_eval.summary import ScoredStep, best_constants, summarize
from custody import BadInput, strict_json
from custody.kit import MIB, file_json, sha256_bytes
from custody.kit.result import require_same
from lmscore import Replay
from lmscore.kit import Contract, Inputs, LoadedModel, StudyProtocol, Tokenizer, changed, provenance_v1

_CONTRACT_SHA256 = "b331786e50d3ad8fb7e82cc3cdd771f198920869f3786684e0a48c1c4b83db4e"  # studies/raw260k.toml
_BOARD = {"source_sha256": board.SOURCE_SHA256, "rows_sha256": board.ROWS_SHA256, "subset_sha256": board.SUBSET_SHA256}


class OperationCursor(StudyProtocol[CursorSettings, BoardCase, Job, Transcript]):
    package = "cursor_eval"
    settings = CursorSettings
    options = CursorOptions
    input_paths = ("source",)
    record = Transcript
    cases_pin = "subset_sha256"
    contract = Contract("raw260k", _CONTRACT_SHA256, "raw260k_operation_cursor_v1")

    def adjusted(self, settings: CursorSettings, options: Mapping[str, Any]) -> CursorSettings:
        arms = parse_arms(options["arms"]) if "arms" in options else None
        return changed(settings, arms=arms, decode=options.get("decode"), spacing=options.get("spacing"))

    def read_cases(self, settings: CursorSettings, inputs: Inputs) -> list[BoardCase]:
        """The board is seeded, so it is generated where no file is given. Either way it is held to its hashes."""
        if settings.spacing != "compact" and settings.decode != "constrained":
            raise BadInput("spacing is that of constrained JSON: pass --decode constrained, or leave it out")
        if "source" in inputs.paths:
            data = inputs.read("source", limit=16 * MIB, sha256=board.SOURCE_SHA256)
        else:
            data = file_json(board.generate())
        board.require_source(sha256_bytes(data))
        rows = strict_json(data)["rows"]
        cases = board.subset(rows)
        inputs.rows_read += len(rows)
        for name, digest in _BOARD.items():
            inputs.bind(name, digest)
        return cases

    def tokenize(self, settings: CursorSettings, cases: Sequence[BoardCase], tokenizer: Tokenizer) -> list[Job]:
        return [evaluate.tokenize(settings, case, tokenizer) for case in cases]

    def users_texts(self, settings: CursorSettings, jobs: Sequence[Job]) -> list[tuple[str, str, list[str]]]:
        return [(f"the template of {arm}", settings.templates[arm], []) for arm in settings.arms]

    def calls(self, jobs: Sequence[Job]) -> int:
        return sum(map(len, jobs))

    def planned_ledger(self, jobs: Sequence[Job], inputs: Inputs) -> Mapping[str, object]:
        return {
            "model_calls": self.calls(jobs),
            "prompt_token_count": sum(len(request.prompt.token_ids) for job in jobs for request in job),
            "max_new": MAX_NEW,
            "sampled_token_cap": MAX_NEW * self.calls(jobs),
        }

    def execute(self, jobs: Sequence[Job], model: LoadedModel) -> list[Transcript]:
        return evaluate.case_records(evaluate.sample(jobs, model), model)

    def derive(
        self, settings: CursorSettings, provenance: provenance_v1.Provenance, records: Sequence[Transcript]
    ) -> DerivedCounts:
        subset, partial = board.subset(board.generate()["rows"]), provenance_v1.is_partial(provenance)
        require_same({**_BOARD, "case_count": len(subset)}, provenance["inputs"], at="inputs")
        cases = subset[provenance_v1.cases_of(provenance["shard"], len(subset))]
        rows = [
            audit.audited_row(case, record, settings, provenance, at=f"rows[{index}]")
            for index, (case, record) in enumerate(zip(cases, records, strict=True))
        ]
        steps = [
            ScoredStep(row["id"], row["family"], gold, {arm: step[arm] for arm in settings.arms})
            for row in rows
            for gold, step in zip(board.transitions(row), row["steps"], strict=True)
        ]
        schemas: dict[str, dict[str, object]] = {arm.name: arm.json_schema for arm in settings.running}
        return DerivedCounts(
            rows=rows,
            summary=None if partial else summarize(steps),
            resource_ledger=ledger(steps, provenance["counted"]),
            baselines=None if partial else best_constants([step.gold for step in steps]),
            decode=settings.decode,
            decoding_schemas=schemas if settings.decode == "constrained" else None,
            claim_status="descriptive_counts_only",
        )

    def recorded_cases(self, records: Sequence[Transcript]) -> list[BoardCase]:
        cases = {case["id"]: case for case in board.generate()["rows"]}
        return [cases[record["id"]] for record in records]

    def replay(self, stored: Sequence[Transcript], jobs: Sequence[Job], model: LoadedModel) -> Replay:
        return audit.compare(stored, evaluate.sample(jobs, model), model)


OPERATION_CURSOR = OperationCursor()
