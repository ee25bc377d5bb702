"""The candidate-likelihood protocol, as the runner calls it."""

import codecs
import contextlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from custody import BadInput
from custody.kit import StrPath
from custody.kit.result import require_same
from lmscore.formats import likelihood_v1 as v1
from lmscore.formats import likelihood_v2 as v2
from lmscore.formats.likelihood_v1 import Bindings, CaseRecord, LikelihoodSettings, Metric
from lmscore.formats.provenance_v1 import Provenance, StoredModel, is_partial
from lmscore.formats.provenance_v2 import additions_of, version_of
from lmscore.formats.study_v1 import Pin
from lmscore.likelihood import audit
from lmscore.likelihood import contract as frozen
from lmscore.likelihood import jobs as scoring
from lmscore.likelihood.cases import MAX_CASES_BYTES, Case, cases_text, contract_cases, parse_cases
from lmscore.likelihood.diagnose import SCORES, diagnose, summarize
from lmscore.likelihood.jobs import CaseTokens
from lmscore.likelihood.ledger import counted_ledger, logical_ledger
from lmscore.likelihood.manifests import candidate_manifest_sha256, tokenized_manifest_sha256
from lmscore.likelihood.source import check_source
from lmscore.models.files import checkpoint_sha256, tokenizer_name
from lmscore.models.spec import changed
from lmscore.models.tokenizer import Tokenizer
from lmscore.runner.inputs import Inputs
from lmscore.runner.options import ModelOptions
from lmscore.runner.protocol import Contract, LoadedModel, Replay, StudyProtocol

_MANIFEST, _TOKENIZED = "candidate_manifest_sha256", "tokenized_candidate_manifest_sha256"
_QUICK_CHARACTERS = 200_000  # up to here, every shard checks all cases in a moment


class LikelihoodOptions(ModelOptions, total=False):
    cases: StrPath | None
    encoding: str | None
    primary_metric: Metric | None


class Likelihood(StudyProtocol[LikelihoodSettings, Case, CaseTokens, CaseRecord]):
    package = "lmscore"
    settings = LikelihoodSettings
    options = LikelihoodOptions
    input_paths = ("source", "cases")
    record = CaseRecord
    cases_pin = _MANIFEST
    deferred_pins = (_TOKENIZED,)
    hashes_again = False  # the contract allows one hash pass a file
    contract = Contract("raw260k", frozen.STUDY_SHA256, "raw260k_updater_candidate_likelihood_v1")

    def adjusted(self, settings: LikelihoodSettings, options: Mapping[str, Any]) -> LikelihoodSettings:
        cases, encoding = "file" if "cases" in options else None, options.get("encoding")
        if encoding and (cases or settings.cases) != "file":
            raise BadInput("--encoding is that of a file of cases: pass --cases FILE")
        with contextlib.suppress(LookupError):  # an unknown name is refused when the file is read
            if encoding and codecs.lookup(encoding).name == codecs.lookup(settings.encoding).name:
                encoding = None
        return changed(settings, cases=cases, encoding=encoding, primary_metric=options.get("primary_metric"))

    def read_cases(self, settings: LikelihoodSettings, inputs: Inputs) -> list[Case]:
        of_contract = settings.cases == "contract"
        if ("cases" if of_contract else "source") in inputs.paths:
            raise BadInput(
                "--source is the evidence for the contract's six cases, and does not go with a file of cases"
            )
        if of_contract:
            if "source" in inputs.paths or "source_sha256" in inputs.pins:
                check_source(inputs)
            cases = contract_cases()
        else:
            data, source = inputs.read("cases", limit=MAX_CASES_BYTES), str(inputs.paths["cases"])
            text = cases_text(data, source=source, encoding=settings.encoding)
            cases, warnings = parse_cases(text, source=source)
            inputs.warnings += warnings
            inputs.rows_read += len(cases)
        inputs.bind(_MANIFEST, candidate_manifest_sha256(cases, of_contract=of_contract))
        return cases

    def is_slow_to_tokenize(self, cases: Sequence[Case]) -> bool:
        return sum(map(scoring.characters, cases)) > _QUICK_CHARACTERS

    def tokenize(self, settings: LikelihoodSettings, cases: Sequence[Case], tokenizer: Tokenizer) -> list[CaseTokens]:
        return scoring.tokenize(cases, tokenizer)

    def token_pins(
        self, settings: LikelihoodSettings, jobs: Sequence[CaseTokens], model: StoredModel, found: Mapping[str, Pin]
    ) -> dict[str, Pin]:
        tokenized = tokenized_manifest_sha256(jobs, model, found[_MANIFEST], of_contract=settings.cases == "contract")
        return {"eos_token_id": model["eos_token_ids"][0], _TOKENIZED: tokenized}

    def users_texts(
        self, settings: LikelihoodSettings, jobs: Sequence[CaseTokens]
    ) -> Iterator[tuple[str, str, list[str]]]:
        return ((f"case {job.case.id!r}", job.case.prompt, list(job.case.candidates.values())) for job in jobs)

    def result_bytes(self, jobs: Sequence[CaseTokens]) -> int:
        return sum(map(scoring.stored_bytes, jobs))

    def calls(self, jobs: Sequence[CaseTokens]) -> int:
        return sum(len(job.candidates) for job in jobs)

    def planned_ledger(self, jobs: Sequence[CaseTokens], inputs: Inputs) -> Mapping[str, object]:
        return logical_ledger(jobs, inputs.rows_read)

    def execute(self, jobs: Sequence[CaseTokens], model: LoadedModel) -> list[CaseRecord]:
        return scoring.score(jobs, model.engine, model.meter)

    def derive(
        self, settings: LikelihoodSettings, provenance: Provenance, records: Sequence[CaseRecord]
    ) -> Mapping[str, object]:
        model, inputs, partial = provenance["model"], provenance["inputs"], is_partial(provenance)
        audit.require_coherent(records, model)
        if not partial:  # the manifests cover all cases, so a shard's are checked when it is merged
            if settings.cases == "contract":
                correct = [record["correct_class"] for record in records]
                require_same([frozen.CORRECT_CLASS] * len(records), correct, at="correct_class")
            require_same(
                {**inputs, **self.recorded_pins(settings, model, records)}, inputs, at="going by the rows, inputs"
            )
        tolerance, first_format = additions_of(provenance)["tolerance"], version_of(provenance) == 1
        rows = [diagnose(record, model, tolerance) for record in records]
        jobs = [scoring.recorded_job(record) for record in records]
        independent = provenance["study"].get("run", {}).get("execution") == "independent"
        conditions, ties = (v1.CONDITIONS, v1.TIES) if first_format else (v2.CONDITIONS, v2.TIES)
        scores = v1.DerivedScores(
            rows=rows,
            summary=None if partial else summarize(rows, settings.primary_metric),
            resource_ledger=counted_ledger(jobs, provenance["counted"], independent=independent),
            claim_status="development_diagnostic_only" if settings.cases == "contract" else "fixed_candidates_only",
            decision_rule={"primary_metric": SCORES[settings.primary_metric], "hierarchy": conditions, "ties": ties},
        )
        return {**scores, "bindings": _bindings(model, inputs) if first_format or not partial else None}

    def recorded_pins(
        self, settings: LikelihoodSettings, model: StoredModel, records: Sequence[CaseRecord]
    ) -> dict[str, Pin]:
        jobs = [scoring.recorded_job(record) for record in records]
        manifest = candidate_manifest_sha256([job.case for job in jobs], of_contract=settings.cases == "contract")
        return {_MANIFEST: manifest, **self.token_pins(settings, jobs, model, {_MANIFEST: manifest})}

    def recorded_cases(self, records: Sequence[CaseRecord]) -> list[Case]:
        return [scoring.recorded_job(record).case for record in records]

    def replay(self, stored: Sequence[CaseRecord], jobs: Sequence[CaseTokens], model: LoadedModel) -> Replay:
        return audit.compare(stored, self.execute(jobs, model), model.tolerance)


def _bindings(model: StoredModel, inputs: Mapping[str, Pin]) -> Bindings:
    source = inputs.get("source_sha256", inputs.get("cases_sha256"))
    return Bindings(
        source_artifact_sha256=None if source is None else str(source),
        candidate_manifest_sha256=str(inputs.get(_MANIFEST)),
        tokenized_candidate_manifest_sha256=str(inputs.get(_TOKENIZED)),
        checkpoint_sha256=checkpoint_sha256(model["sha256"]),
        checkpoint_step=model["step"],
        tokenizer_sha256=model["sha256"][tokenizer_name(model["sha256"])],
        eos_token=model["eos_tokens"][0],
        eos_token_id=model["eos_token_ids"][0],
    )


LIKELIHOOD = Likelihood()
