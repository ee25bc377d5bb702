"""All that can be known to be wrong with a trial's groups and claims before any model runs."""

import itertools
from collections.abc import Callable, Sequence
from typing import TypeAlias

from custody import BadInput
from lmtrial.cells.groups import Groups, Selection
from lmtrial.cells.overlap import ClusterNames, cluster_warnings, overlap_warnings, require_independent
from lmtrial.cells.sums import Sum, sum_of_cell
from lmtrial.claims.controlled import controlled_figure, picker_hits
from lmtrial.claims.hazards import design_warnings
from lmtrial.claims.judged import label_warnings, require_correctable
from lmtrial.claims.layout import ClaimLayout, claim_layout, require_decidable
from lmtrial.core.names import CellId
from lmtrial.core.rows import AnswerRow, GivenRow, ResponseRow
from lmtrial.core.terms import tasks_in
from lmtrial.core.trial import GIVEN, ClaimTable
from lmtrial.tasks.grouping.subsets import TEXT_ADVICE

ImportedRows: TypeAlias = Callable[[str], Sequence[AnswerRow] | None]  # None for a cell with no imported file yet


class Checker:
    """Each method raises `BadInput` for what is refused, and gives the warnings."""

    def __init__(self, groups: Groups, cluster_names: ClusterNames, imported_rows: ImportedRows) -> None:
        self._groups, self._cluster_names, self._imported_rows = groups, cluster_names, imported_rows
        self._independent: set[frozenset[Selection]] = set()

    def check_task_group(self, name: str) -> list[str]:
        layout = sum_of_cell(self._groups, CellId(next(iter(self._groups.trial.models)), name))
        warnings = self._check_independent(layout)
        if name in self._groups.trial.subsets and layout.n == len(layout.blocks[0].selection.all_questions):
            warnings.append(f"`where` holds for all {layout.n:,} questions of its task. {TEXT_ADVICE}")
        return warnings

    def check_claim(self, claim: ClaimTable) -> tuple[ClaimLayout, list[str]]:
        layout, warnings = claim_layout(self._groups, claim), []
        for each in layout.sums.values():
            warnings += self._check_independent(each)
        require_decidable(layout, self._groups)
        require_correctable(layout, self._groups)
        if layout.measure.kind == "surface_controlled":
            controlled_figure(layout, self._groups, [picker_hits(layout, self._groups)[1]])
        return layout, [*warnings, *design_warnings(layout, self._groups), *label_warnings(layout, self._groups)]

    def check_imported_answers(self, claim: ClaimTable) -> None:
        """They may arrive after the lock, and must then still hold what the claim measures."""
        layout = claim_layout(self._groups, claim)
        cells = dict.fromkeys(addend.cell.name for each in layout.sums.values() for addend in each.addends)
        for cell in cells if layout.measure.needs_right_or_wrong else ():
            for row in self._imported_rows(cell) or ():
                if isinstance(row, GivenRow) and row.score not in (0, 1):
                    raise BadInput(
                        f"{claim.measure} needs scores of 0 or 1, and {cell} has {row.score:g} for question {row.id}"
                    )
        for cell in cells if layout.measure.kind == "tokens" else ():
            for row in self._imported_rows(cell) or ():
                if not isinstance(row, ResponseRow) or row.tokens is None:
                    raise BadInput(
                        f"the answers of {cell} do not state the length of the response to question {row.id}: give "
                        "them as a table with a column `tokens`"
                    )
                if row.tokens > (layout.scale.high or 0):
                    raise BadInput(
                        f"{cell} has {row.tokens:,} tokens for question {row.id}: set the task's `max_tokens` to the "
                        "cap that these responses were made under"
                    )

    def check_replicates(self, name: str) -> list[str]:
        """A copy among them would make their spread look smaller than it is."""
        trial, plan = self._groups.trial, self._groups.plan
        table, warnings = trial.replicates[name], list[str]()
        for first, second in itertools.combinations(table.models or table.tasks, 2):
            if table.models:
                pairs = [(f"{first}/{task}", f"{second}/{task}") for task in trial.tasks]
                same = "weights" if plan.models[first].weights == plan.models[second].weights else None
                same = "answers" if same and plan.models[first].kind == "imported" else same
            else:
                tasks = list(zip(tasks_in(trial, first), tasks_in(trial, second), strict=False))
                pairs = [(f"{model}/{one}", f"{model}/{other}") for model in trial.models for one, other in tasks]
                same = "prompts" if all(self._same_prompts(*pair) for pair in pairs) else None
            copies = [pair for pair in pairs if self._same_answers(*pair)]
            if same or copies == pairs:
                raise BadInput(
                    f"{first} and {second} have the same {same or 'answers'}, so they are one replicate and not two. "
                    "Leave one out."
                )
            warnings += (f"{one} and {other} have the same answers. Is one a copy?" for one, other in copies[:1])
        return warnings

    def _check_independent(self, layout: Sum) -> list[str]:
        """Many claims are on one suite, so each set of selections is checked, and warned of, once."""
        selections = [block.clustered_as or block.selection for block in layout.blocks]
        if len(selections) < 2 or frozenset(selections) in self._independent:
            return []
        require_independent(self._groups, selections, self._cluster_names)
        self._independent.add(frozenset(selections))
        return [*overlap_warnings(selections), *cluster_warnings(self._groups, selections, self._cluster_names)]

    def _same_prompts(self, first: str, second: str) -> bool:
        plan = self._groups.plan
        has_prompts = plan.tasks[plan.cells[first].task].kind != GIVEN
        return has_prompts and plan.cells[first].prompts_sha256 == plan.cells[second].prompts_sha256

    def _same_answers(self, first: str, second: str) -> bool:
        rows = self._imported_rows(first)
        return rows is not None and rows == self._imported_rows(second)
