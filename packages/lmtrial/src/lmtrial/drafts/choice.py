"""The draft of a choice task: a question, a text to be continued, a blank to be filled, or whole sentences."""

import re

from benchfile import QuestionFile, as_text
from custody.kit import Advice, Setting
from lmtrial.drafts.asking import Asked, context_lines, field, find_asked, prompt_of, shown_as
from lmtrial.drafts.benchmark import Benchmark
from lmtrial.drafts.draft import Draft, Told
from lmtrial.tasks.controls import ORDER_DEPENDENT
from lmtrial.tasks.survey.columns import Column

_LISTING = "{% for o in options %}{{ o.letter }}. {{ o.text }}\n{% endfor %}"
_TEXT, _LETTER = " {{ text }}", " {{ letter }}"
_BLANK = re.compile(r"(?<![\w\\}])_+(?![\w{\\])|\[(?:MASK|BLANK|blank)\]|<(?:mask|blank)>|@placeholder")
_ASKS = re.compile(r"(?i)[?？؟]|[:：]\Z|\A(wh[aoeiy]\w+|who|how|choose|select|pick|find|identify|name|solve)\b")
_SENTENCE_END = re.compile(r"[.!。！…][\"'”’)\]]*\Z")
_ENDING_WORDS = {"ending", "endings", "continuation", "continuations", "completion", "completions", "quiz"}
# HellaSwag's texts from WikiHow hold these marks, which its usual prompt leaves out.
_WIKIHOW_MARKS = {" [title]": ". ", "[title]": "", "[header]": "", "[step]": "", "[substeps]": "", "  ": " "}


def draft_choice(benchmark: Benchmark, found: QuestionFile, told: Told) -> Draft:
    if told.form is None and not told.question:
        draft = _whole_sentences(found) or _context_for_each(benchmark, found) or _cause_or_effect(benchmark)
        if draft := draft or _hellaswag(benchmark):
            return draft
    asked = find_asked(benchmark, told)
    if not found.option_columns:
        draft = _labels(benchmark, asked)
    elif not asked.columns:
        draft = _scored(
            {"prompt": "Question: Which is right?\nAnswer:"}, lettered=f"Which is right?\n{_LISTING}Answer:"
        )
        draft.doubts.append("No column holds a question, so the options are scored after one fixed prompt.")
    elif told.form == "question" or (told.form is None and benchmark.questions[0].stem is not None):
        draft = _question(benchmark, found, asked)
    else:
        draft = _blank(asked) or _continuation(benchmark, found, asked, told) or _question(benchmark, found, asked)
    draft.doubts += asked.doubts
    return draft


def _scored(keys: dict[str, str], *, metric: str = "per_character", lettered: str | None = None) -> Draft:
    comment = '"per_character" is lm-eval\'s acc_norm, and "total" its acc; or "per_token"'
    return Draft(
        "choice", {**keys, "choice": keys.get("choice", _TEXT), "metric": metric}, {"metric": comment}, lettered
    )


def _question(benchmark: Benchmark, found: QuestionFile, asked: Asked) -> Draft:
    """The options are listed where the file lists them, where they refer to each other, and in an exam such as MMLU."""
    lettered, questions = prompt_of(asked, between=_LISTING), benchmark.questions
    referring = sum(any(map(ORDER_DEPENDENT.search, question.options)) for question in questions)
    is_exam = found.category_column == "subject" or not found.header or len(questions[0].options) > 5
    points_to_them = asked.columns[-1].share(lambda text: "of the following" in text.lower()) > 0.5
    if questions[0].stem is not None or referring > len(questions) / 100 or is_exam or points_to_them:
        return _scored({"prompt": lettered, "choice": _LETTER})
    return _scored({"prompt": prompt_of(asked)}, lettered=lettered)


def _labels(benchmark: Benchmark, asked: Asked) -> Draft:
    """Every row has the same options, so the prompt names them, and their length says nothing."""
    *others, last = benchmark.questions[0].options
    labels = f"{', '.join(others)} or {last}"
    between = f"Choose {labels}.\n" if not re.search(r"[{}]", labels) else _LISTING
    return _scored({"prompt": prompt_of(asked, between=between)}, metric="total")


def _continuation(benchmark: Benchmark, found: QuestionFile, asked: Asked, told: Told) -> Draft | None:
    *before, text = asked.columns
    are_endings = not _ENDING_WORDS.isdisjoint(Column(found.option_columns[:1], ()).words)
    doubts: list[str] = []
    if told.form != "continuation":
        if text.share(_ASKS.search) > 0.5 or (text.is_named("question", "goal") and not are_endings):
            return None
        breaks_off = text.share(_SENTENCE_END.search) < 0.7
        options = Column(("options",), [option for each in benchmark.questions for option in each.options])
        go_on = options.share(lambda option: option[0].islower() or _SENTENCE_END.search(option)) > 0.5
        if not (are_endings or asked.question is None or (breaks_off and go_on)):
            return None
        if not are_endings:
            otherwise = Advice("If it asks a question, draft again with ", Setting("form", "question"), ".")
            doubts.append(Advice(f"The options are scored as the continuation of {text.name!r}. ", otherwise))
    is_numbered = all(each.words[-1].isdigit() for each in asked.columns)  # the sentences of one story
    start = "".join(f"{shown_as(each)} " for each in before) if is_numbered else context_lines(before)
    ends_in_space = any(as_text(value) != as_text(value).rstrip() for value in text.values)
    draft = _scored({"prompt": start + (f"{{{{ {field(text)} | trim }}}}" if ends_in_space else shown_as(text))})
    draft.doubts += doubts
    return draft


def _blank(asked: Asked) -> Draft | None:
    """As lm-eval scores WinoGrande: the rest of the sentence, after each option in the place of the blank."""
    *before, text = asked.columns
    if text.share(_BLANK.search) < 0.9 or text.share(re.compile(r"[?？]").search) > 0.5:
        return None
    marks = {tuple(_BLANK.findall(as_text(value))) for value in text.values}
    mark = next(iter(marks))
    if len(marks) > 1 or len(mark) > 1 or any(as_text(value).count(mark[0]) > 1 for value in text.values):
        draft = _scored({"prompt": prompt_of(asked, between=_LISTING), "choice": _LETTER})
        draft.doubts.append(f"The blanks of {text.name!r} differ in form or number, so it is asked as a question.")
        return draft
    start, end = (f"{field(text)}.split({mark[0]!r})[{place}]" for place in (0, 1))
    ends = [as_text(value).partition(mark[0])[2].strip() for value in text.values]
    if all(ends) and sum(bool(re.search(r"\w", each)) for each in ends) >= 0.9 * len(ends):
        context = f"{context_lines(before)}{{{{ {start} }}}}{{{{ option }}}}"
        return _scored({"context": context, "choice": f" {{{{ {end} | trim }}}}"}, metric="total")
    # Too little follows the blank to tell the options apart, so each is scored together with it.
    prompt = f"{context_lines(before)}{{{{ {start} | trim }}}}"
    return _scored({"prompt": prompt, "choice": f"{_TEXT}{{{{ {end} }}}}"})


def _context_for_each(benchmark: Benchmark, found: QuestionFile) -> Draft | None:
    """Each option is the start of a sentence, and one ending follows them all."""
    ending = benchmark.first_named("continuation", "ending", "completion", "suffix")
    if ending is None or not ending.holds_strings or not found.option_columns:
        return None
    return _scored({"context": "{{ option }}", "choice": f" {{{{ {field(ending)} | trim }}}}"}, metric="total")


def _whole_sentences(found: QuestionFile) -> Draft | None:
    """A minimal pair, as in BLiMP: the right sentence should be the likelier."""
    is_pair = len(found.option_columns) == 2 and all("sentence" in name for name in found.option_columns)
    if is_pair and found.key_column in found.option_columns and "good" in found.key_column:
        return _scored({"prompt": ""}, metric="total")
    return None


def _cause_or_effect(benchmark: Benchmark) -> Draft | None:
    """COPA's `question` is one word, which says how an option continues the premise."""
    premise, question = benchmark.first_named("premise"), benchmark.first_named("question", "asks_for")
    if premise is None or question is None or not set(question.texts) <= {"cause", "effect"}:
        return None
    link = f"{{{{ 'because' if {field(question)} == 'cause' else 'therefore' }}}}"
    prompt = f"{{{{ {field(premise)}.strip().rstrip('.') }}}} {link}"
    return _scored({"prompt": prompt, "choice": " {{ text[:1] | lower }}{{ text[1:] }}"}, metric="total")


def _hellaswag(benchmark: Benchmark) -> Draft | None:
    activity, first, second = (benchmark.table.find(name) for name in ("activity_label", "ctx_a", "ctx_b"))
    if not (activity and first and second):
        return None
    activity, first, second = (field(benchmark.column(name)) for name in (activity, first, second))
    prompt, choice = f"({activity} ~ ': ' ~ {first} ~ ' ' ~ {second}.capitalize()) | trim", "text | trim"
    texts = [as_text(row) for row in benchmark.table.rows]
    marks = {old: new for old, new in _WIKIHOW_MARKS.items() if old.isspace() or any(old in each for each in texts)}
    cleaned = "".join(f" | replace({old!r}, {new!r})" for old, new in marks.items())
    prompt, choice = f"{prompt}{cleaned} | trim", f"{choice}{cleaned}"
    return _scored({"prompt": f"{{{{ {prompt} }}}}", "choice": f" {{{{ {choice} }}}}"})
