"""Turns, template variables and dates, the token that ends a turn, and the warnings under chat."""

import datetime

import pytest
from toys import vocabulary, write_llama

from custody import BadInput
from lmscore.kit import chat_hazards, chat_warnings, render_prompt

from .opening import opened

TURNS = "{% for m in messages %}<s>{{ m.role }}\n{{ m.content }}<|end|>\n{% endfor %}"
TEMPLATE = TURNS + "{% if add_generation_prompt %}<s>assistant\n{% endif %}"
SWITCH = TEMPLATE + "{% if enable_thinking is false %}<think></think>{% endif %}"


@pytest.fixture
def under(tmp_path):
    def open_under(template, **options):
        made = vocabulary()
        made.add_tokens(["<think>", "<table>", "\n\n"])
        return opened(write_llama(tmp_path, tokenizer=made, settings={"chat_template": template}), chat=True, **options)

    return open_under


def turns(*pairs):
    return [{"role": role, "content": content} for role, content in pairs]


@pytest.mark.parametrize(
    ("template", "ids"),
    [
        (TEMPLATE, [2, 0]),
        (TURNS + "{{ '<s>assistant' if add_generation_prompt else '<|endoftext|>' }}", [2, 0]),
        ("{% for m in messages %}<s>{{ m.content }}{{ '<|end|>' if not loop.last }}{% endfor %}", [2, 0]),
        ("{% for m in messages %}{{ m.content }}{{ '?' if m.role == 'user' else ' <|end|>' }}{% endfor %}", [2, 0]),
        (
            "{% for m in messages %}{{ '<s>' if m.role == 'user' else '<|end|>' }}{{ m.content }}{% endfor %}<|end|>",
            [0],
        ),
        ("{% for m in messages %}{{ m.role }}: {{ m.content }}\n\n{% endfor %}", [0]),
        ("{{ messages[0].content }}", [0]),
    ],
    ids=["closed", "then EOS", "last left open", "after a space", "only opened", "plain text", "one turn"],
)
def test_the_token_that_ends_a_turn_is_scored_and_the_models_own_still_stops(under, template, ids):
    assert under(template).record["eos_token_ids"] == ids


def test_a_chosen_eos_stands_with_a_warning_and_plain_text_keeps_the_models_own(under, tmp_path):
    chosen = under(TEMPLATE, eos=("<|endoftext|>", "<|end|>"))
    assert chosen.record["eos_token_ids"] == [0, 2]
    assert "Give <|end|> as the first --eos" in chosen.warnings[0]
    assert under(TEMPLATE, eos=("<|end|>",)).warnings == []
    assert opened(tmp_path).record["eos_token_ids"] == under(TEMPLATE, as_in_1_0=True).record["eos_token_ids"] == [0]


def test_a_dropped_turn_is_refused_though_its_text_stands_in_another(under):
    chat = under(TEMPLATE.replace("in messages", "in messages if m.role != 'system'")).record["chat"]
    with pytest.raises(BadInput, match=r"drops the system turn \(1 of 2\)"):
        render_prompt(turns(("system", "Be brief."), ("user", "Be brief. Why?")), chat)
    with pytest.raises(BadInput, match="--chat"):
        render_prompt(turns(("user", "Why?")), None)


def test_the_record_gains_no_field_that_is_not_used(under):
    assert under(SWITCH, date="2025-03-04", template_variables={}).record["chat"].keys() == {
        "template",
        "special_tokens",
    }


def test_thinking_is_warned_of_until_the_study_decides(under):
    assert "--template-var enable_thinking=false" in under(SWITCH).warnings[0]
    assert under(SWITCH, template_variables={"enable_thinking": "false"}).warnings
    assert under(SWITCH, template_variables={"enable_thinking": True}).warnings == []
    off = under(SWITCH, template_variables={"enable_thinking": False})
    assert (off.warnings, render_prompt("a", off.record["chat"])[-15:]) == ([], "<think></think>")
    assert "with <think>" in under(TEMPLATE + "<think>\n").warnings[0]
    assert under(TEMPLATE + "<think>\n</think>\n").warnings == []


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"template_variables": {"enable_thinkng": False}}, "It has: enable_thinking"),
        ({"template_variables": {"messages": []}}, "no variable 'messages'"),
        ({"template_variables": {"enable_thinking": datetime.date(2025, 1, 1)}}, "in quotes"),
        ({"date": "4 March"}, "YYYY-MM-DD"),
    ],
)
def test_a_setting_that_could_not_take_effect_is_refused(under, options, message):
    with pytest.raises(BadInput, match=message):
        under(SWITCH, **options)


@pytest.mark.parametrize(
    ("clock", "unset"),
    [
        ("strftime_now('%d %b %Y')", "01 Jan 2026"),
        ("strftime_now('%d %b %Y') if strftime_now is defined else '?'", "?"),
    ],
)
def test_the_date_is_never_the_day_of_the_run(under, clock, unset):
    template = "{{ " + clock + " }}|" + TEMPLATE
    dated, undated = under(template, date="2025-03-04"), under(template)
    assert [render_prompt("a", each.record["chat"]).split("|")[0] for each in (dated, undated)] == [
        "04 Mar 2025",
        unset,
    ]
    assert (dated.warnings, "--date" in undated.warnings[0]) == ([], True)


@pytest.mark.parametrize(
    ("text", "hazards"),
    [
        ("<s>user\nWhy?<|end|>\n<s>assistant\n", ["templated"]),
        ("Why?<|end|>\n<s>assistant", ["templated"]),
        ("What does <|end|> mark?", ["control_token"]),
        ("What does <think> open?", ["control_token"]),
        ("Is <table> a tag?\n\nassistant: <|en", []),
    ],
)
def test_hazards(under, tmp_path, text, hazards):
    assert chat_hazards(text, under(SWITCH).tokenizer) == hazards
    assert chat_hazards(text, opened(tmp_path).tokenizer) == []


def test_each_kind_of_hazard_is_one_warning_that_names_its_first_case(under):
    tokenizer = under(TEMPLATE).tokenizer
    cases = [
        ("fine", "Why?", ["So"]),
        ("nested", render_prompt("Why?", tokenizer.chat), ["So"]),
        ("spaced", "Why?", [" So", " No"]),
        ("marked", "Why?", ["So", "<s>"]),
        ("broken", "Why?", ["\nSo"]),
    ]
    warnings = dict(warning.split(": ", 1) for warning in chat_warnings(cases, tokenizer))
    assert list(warnings) == ["nested", "spaced and 1 more", "marked"]
    assert "--no-chat" in warnings["nested"]
    assert "Remove it" in warnings["spaced and 1 more"]
    assert "control token" in warnings["marked"]


def test_the_template_decides_whether_a_candidate_begins_with_a_space(under):
    template = "{% for m in messages %}{{ m.content + '[/I]' if m.role == 'user' else ' ' + m.content }}{% endfor %}"
    (warning,) = chat_warnings([("a", "Why?", [" So"]), ("b", "Why?", ["So"])], under(template).tokenizer)
    assert warning.startswith("b: a candidate lacks")
    assert warning.endswith("Begin it with ' '.")
