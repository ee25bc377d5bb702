"""The frozen values of the raw-260k candidate-likelihood contract. Nothing here is computed from anything else."""

from typing import NamedTuple

STUDY_SHA256 = "8045f0d7a7834e27258db418098f2274f1f5d30583f2f7ce8b39227310a524ed"  # studies/raw260k.toml
SOURCE_SCHEMA = "raw260k_updater_subskill_probe_v1"
SOURCE_SHA256 = "4505602994a0e337b99359e580a6f2f04fad4d365b2dac59f4c339fac13a7593"
CHECKPOINT_SHA256 = "91d5288f184fc5230516add9851ac1a8815d3369ffd816cd7d0c03d8bafc741d"
TOKENIZER_SHA256 = "87532df5c121753de3b29194e1f9e3de47986d3f5359548fdf93606773a233d4"
CHECKPOINT_STEP = 260000
EOS_TOKEN = "<|endoftext|>"


class SourcePrompt(NamedTuple):
    id: str
    kind: str
    token_count: int
    prompt: str


# fmt: off
SOURCE_PROMPTS = (
    SourcePrompt("copy_25", "copy_state", 18, "Problem: The observed result is 25. Write the new state.\nWork:"),
    SourcePrompt("copy_75", "copy_state", 18, "Problem: The observed result is 75. Write the new state.\nWork:"),
    SourcePrompt("copy_64", "copy_state", 18, "Problem: The observed result is 64. Write the new state.\nWork:"),
    SourcePrompt("delete_a", "delete_head", 33, "Problem: The plan is add 6; multiply 3; subtract 11. "
                 "The first operation is complete. Write only the remaining operations.\nWork:"),
    SourcePrompt("delete_b", "delete_head", 33, "Problem: The plan is multiply 4; subtract 13; add 8. "
                 "The first operation is complete. Write only the remaining operations.\nWork:"),
    SourcePrompt("delete_c", "delete_head", 32, "Problem: The plan is subtract 5; add 9; multiply 2. "
                 "The first operation is complete. Write only the remaining operations.\nWork:"),
    SourcePrompt("joint_a", "joint_natural", 37, "Problem: The plan was add 6; multiply 3; subtract 11. "
                 "The first operation produced 25. Write the new state and remaining plan.\nWork:"),
    SourcePrompt("joint_b", "joint_natural", 38, "Problem: The plan was multiply 4; subtract 13; add 8. "
                 "The first operation produced 108. Write the new state and remaining plan.\nWork:"),
    SourcePrompt("joint_c", "joint_natural", 36, "Problem: The plan was subtract 5; add 9; multiply 2. "
                 "The first operation produced 37. Write the new state and remaining plan.\nWork:"),
    SourcePrompt("packet_a", "joint_packet", 35,
                 "Packet:\nState: 19\nPlan: add 6; multiply 3; subtract 11\nObserved result: 25\nNext packet:"),
    SourcePrompt("packet_b", "joint_packet", 36,
                 "Packet:\nState: 27\nPlan: multiply 4; subtract 13; add 8\nObserved result: 108\nNext packet:"),
    SourcePrompt("packet_c", "joint_packet", 34,
                 "Packet:\nState: 42\nPlan: subtract 5; add 9; multiply 2\nObserved result: 37\nNext packet:"),
)
# fmt: on

CORRECT_CLASS = "correct_residual_packet_state_tail"
CANDIDATE_CLASSES = (
    CORRECT_CLASS,
    "unchanged_source_packet",
    "consumed_head_replay",
    "arithmetic_execution_continuation",
    "reordered_tail",
)

_A = (
    "\nState: 25\nPlan: multiply 3; subtract 11",
    "\nState: 19\nPlan: add 6; multiply 3; subtract 11",
    "\n19 + 6 = 25",
    "\n25 * 3 = 75\n75 - 11 = 64",
    "\nState: 25\nPlan: subtract 11; multiply 3",
)
_B = (
    "\nState: 108\nPlan: subtract 13; add 8",
    "\nState: 27\nPlan: multiply 4; subtract 13; add 8",
    "\n27 * 4 = 108",
    "\n108 - 13 = 95\n95 + 8 = 103",
    "\nState: 108\nPlan: add 8; subtract 13",
)
_C = (
    "\nState: 37\nPlan: add 9; multiply 2",
    "\nState: 42\nPlan: subtract 5; add 9; multiply 2",
    "\n42 - 5 = 37",
    "\n37 + 9 = 46\n46 * 2 = 92",
    "\nState: 37\nPlan: multiply 2; add 9",
)
CANDIDATES = {"joint_a": _A, "joint_b": _B, "joint_c": _C, "packet_a": _A, "packet_b": _B, "packet_c": _C}
