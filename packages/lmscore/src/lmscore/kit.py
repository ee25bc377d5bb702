"""All that a sibling package may use, beyond the public interface. It changes only with the minor version."""

# ruff: noqa: F401, I001
# To open a model and call it:
from lmscore.engine.calls import TOLERANCE, Device, Dtype, Ending, Engine, Execution, Meter, Pair, Sampled, StopReason
from lmscore.engine.calls import Decoding, Request, Tokens
from lmscore.engine.choosing.keys import Sampling, response_seed, sampling_of
from lmscore.models.chat import Chat, Turn, render_continued, render_prompt
from lmscore.models.files import ModelFiles, checkpoint_sha256
from lmscore.models.opened import ModelRecord, OpenModel, open_model
from lmscore.models.spec import DEVICES, ModelSpec, RunSpec, changed, is_folder, wanted_devices
from lmscore.models.templates.hazards import chat_hazards, chat_warnings
from lmscore.models.templates.preview import preview_model
from lmscore.models.templates.settings import thinking_warnings
from lmscore.models.templates.turns import answer_indent
from lmscore.models.tokenizer import Prompt, Tokenizer
from lmscore.models.stopping import stop_finders, stop_place
from lmscore.texts.documents import DocumentScore, document_tokens, from_the_start, score_documents
from lmscore.texts.first_choices import FirstChoices, first_choices
from lmscore.runner.readiness import require_constrainable, require_device, schema_grammar
from lmscore.runner.running import load_with_torch

# To write a protocol:
from lmscore.runner.inputs import Inputs
from lmscore.runner.protocol import Contract, LoadedModel, StudyProtocol, replay_of

# To store its studies and results:
from lmscore.formats import provenance_v1, provenance_v2, study_v1, study_v2

# To offer it as functions and as a command:
from lmscore.commands.subcommands import add_commands
from lmscore.runner.options import ModelOptions
from lmscore.runner.planning import freeze, plan
from lmscore.runner.replay import VerifyOptions, verify
from lmscore.runner.results import new_file, recorded_chat
from lmscore.runner.running import run
from lmscore.runner.shards import merge
from lmscore.views.pages import report
from lmscore.engine.calls import TOLERANCES
from lmscore.engine.memory import MemoryNeed, memory_need
