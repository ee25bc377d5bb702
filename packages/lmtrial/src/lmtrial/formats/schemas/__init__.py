"""The types from which the JSON Schemas in this folder are generated, by file."""

from lmtrial.core.rows import PromptsHeader, QuestionsHeader
from lmtrial.formats.records import STORED, id_of
from lmtrial.formats.trial_file import TrialFile

_EMPTY = (QuestionsHeader, PromptsHeader)
_PUBLISHED = [each for working, versions in STORED.items() if working not in _EMPTY for each in versions]
TYPES = {id_of(stored): stored for stored in (TrialFile, *_PUBLISHED)}
