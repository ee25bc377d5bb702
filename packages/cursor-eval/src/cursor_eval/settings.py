"""The `[protocol]` table of an operation-cursor study, and the options that adjust it."""

from collections.abc import Sequence

from cursor_eval.arms import ARMS, Arm, check_template
from cursor_eval.formats.cursor_v1 import Decode
from cursor_eval.formats.cursor_v2 import CursorTableV2, Spacing
from custody import BadInput
from lmscore.kit import ModelOptions


class CursorOptions(ModelOptions, total=False):
    arms: str | Sequence[str] | None
    decode: Decode | None
    spacing: Spacing | None


class CursorSettings(CursorTableV2, frozen=True, kw_only=True, tag="operation_cursor"):
    def __post_init__(self) -> None:
        if not self.arms or list(self.arms) != [name for name in ARMS if name in self.arms]:
            raise BadInput(f"the study's arms must be one or more of these, in this order: {', '.join(ARMS)}")
        for arm in self.running:
            if arm.name not in self.templates:
                raise BadInput(f"the study has no template for {arm.name}, under [protocol.templates]")
            check_template(arm, self.templates[arm.name])

    @property
    def running(self) -> list[Arm]:
        return [ARMS[name] for name in self.arms]
