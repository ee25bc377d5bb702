"""All that a sibling package may use, beyond the public interface. It changes only with the minor version."""

# ruff: noqa: F401
from lmscore.commands.flags import OUT
from lmscore.commands.subcommands import add_result_commands, add_study_commands
from lmscore.engine.calls import (
    TOLERANCE,
    Device,
    Dtype,
    Ending,
    Engine,
    Execution,
    Meter,
    Pair,
    Sampled,
    StopReason,
    Stops,
)
from lmscore.formats.provenance_v1 import Computed, Counted, Envelope, Provenance, cases_of, computed, is_partial
from lmscore.formats.study_v1 import Study
from lmscore.models.chat import Chat, Turn, render_prompt
from lmscore.models.files import checkpoint_sha256
from lmscore.models.hazards import chat_hazards
from lmscore.models.opened import ModelRecord, OpenModel, open_model
from lmscore.models.spec import DEVICES, ModelSpec, RunSpec, changed, is_folder, wanted_devices
from lmscore.models.tokenizer import Prompt, Tokenizer
from lmscore.runner import planning, replay, running, shards
from lmscore.runner.inputs import Inputs
from lmscore.runner.options import ModelOptions
from lmscore.runner.protocol import Protocol
from lmscore.runner.replay import VerifyOptions
from lmscore.runner.results import new_file
from lmscore.runner.running import load_with_torch
from lmscore.views import pages
