"""Tasks and models that are each in order, and do not go together."""

from custody import BadInput
from lmtrial.core.trial import ModelTable
from lmtrial.sources.source import CellWork


def require_askable(cell: CellWork, model: ModelTable) -> None:
    """For any model that is asked here, local or served."""
    task = cell.task.table
    if task.messages and not model.chat:
        raise BadInput("`messages` gives turns, and only a chat template makes a prompt of those: set `chat = true`")
    if model.url and model.chat and any(entry.request and entry.request.prefill for entry in cell.task.entries):
        raise BadInput(
            "this task begins the assistant's turn, and a server's chat cannot go on with one: remove `chat`"
        )
    if task.is_constrained and model.think_end:
        raise BadInput("under `constrained` a model cannot think, so its `think_end` would never come: remove one")


def require_thinking_open(prompt: str, model: ModelTable) -> None:
    """A chat template that switches thinking off ends the block in the prompt."""
    if model.think_end and prompt.rstrip().endswith(model.think_end.rstrip() or model.think_end):
        raise BadInput(
            f"the prompt already ends in {model.think_end!r}, so the model will not write it, and every response "
            "would count as cut off. Remove `think_end`, or switch thinking on in `template_variables`."
        )
