"""`crosswalk_build_v2`: the fields of v1, for a multiple-choice file. The id says which reader gave the items."""

from typing import Literal

from benchfile.kit import EMPTY_OPTION, SEVERAL_KEYS
from crosswalk.formats.reasons_v1 import QUESTION_DROPS
from crosswalk.formats.records_v1 import BuildRecord

TABLE_DROPS = (*QUESTION_DROPS, EMPTY_OPTION, SEVERAL_KEYS)


class BuildV1(BuildRecord, frozen=True):
    """`NAME_build.json`. After a parser failure there are no `files` and no `balance`."""

    schema: Literal["crosswalk_build_v1"]


class BuildV2(BuildRecord, frozen=True):
    """`NAME_build.json` of a multiple-choice file. A separate file of keys is the second of its `inputs`."""

    schema: Literal["crosswalk_build_v2"]
    builder: Literal["mc"]
