"""A template that would hang or fill the memory is refused, and any other gives what plain Jinja gives."""

import tracemalloc

import jinja2.sandbox
import pytest

import lmtrial
from custody import BadInput
from lmtrial.tasks.sandbox import budget
from lmtrial.tasks.templates import evaluate, render

from .trials import QUIZ, write_trial

ROW = {"question": "What is two plus two?", "names": ["b", "a", "c"], "meta": {"level": 3}, "id": 10**12}
TWICE = "{% set ns = namespace(x=question) %}{% for i in range(99) %}{% set ns.x = GROWN %}{% endfor %}{{ ns.x }}"


@pytest.mark.parametrize(
    "template",
    [
        "{{ question * 100000000 }}",
        "{{ 100000000 * names }}",
        "{{ 'x' * 10 ** 9 }}",
        "{{ 9 ** (9 ** 9) }}",
        "{{ 'x' | center(1000000000) }}",
        "{{ names | map('center', 1000000000) | first }}",
        "{{ question.ljust(1000000000) }}",
        "{{ question | indent(1000000000, true) }}",
        "{{ '%1000000000s' % question }}",
        "{{ '%*s' | format(1000000000, question) }}",
        "{{ '{:>1000000000}'.format(question) }}",
        "{{ '{:>{}}'.format(question, 1000000000) }}",
        "{{ ('x' * 99999).replace('x', 'y' * 99999) }}",
        "{{ ('x' * 99999) | replace('', 'y' * 99999) }}",
        "{{ ('x' * 99999).join('y' * 99999) }}",
        "{{ range(999) | map('string') | join('y' * 999999) }}",
        "{{ names | batch(1000000000, 'x') | list }}",
        "{{ names | tojson(indent=1000000000) }}",
        "{{ ('x' * 3000000) | list }}",
        TWICE.replace("GROWN", "ns.x ~ ns.x"),
        TWICE.replace("GROWN", "ns.x + ns.x"),
        TWICE.replace("GROWN", "ns.x * ns.x").replace("x=question", "x=3"),
        "{% for i in range(9999) %}" + "long text " * 9999 + "{% endfor %}",
        "{% for a in 'x' * 99999 %}{% for b in 'x' * 99999 %}{% endfor %}{% endfor %}",
    ],
    ids=lambda template: template[:60],
)
def test_a_huge_value_is_refused_before_it_is_made(template):
    tracemalloc.start()
    try:
        with pytest.raises(BadInput, match=r"`prompt`: it (makes|takes) .*more than [\d,]+ .*limit"):
            render("prompt", template, ROW)
        assert tracemalloc.get_traced_memory()[1] < 50_000_000
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    "template",
    [
        "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}",
        "{% macro f(n) %}{% if n %}{{ f(n - 1) }}{{ f(n - 1) }}{% endif %}{% endmacro %}{{ f(60) }}",
        TWICE.replace("GROWN", "[ns.x, ns.x]").replace("x=question", "x=1"),
    ],
)
def test_endless_work_is_refused(template):
    with pytest.raises(BadInput, match=r"it takes more than 500,\d+ steps"):
        render("prompt", template, ROW)


@pytest.mark.parametrize(
    "template",
    [
        "{{ 'Some filler. ' * 100000 }}{{ question }}",
        "{% for n in names | sort if n != 'c' %}{{ loop.length }}{{ loop.cycle('x', 'y') }}{% endfor %}",
        "{{ names | map('upper') | join(', ') }} {{ '-'.join(names | reverse) }} {{ names[1:] }} {{ question[::-1] }}",
        "{{ absent | default('none') }} {{ absent is defined }} {{ meta.get('size', 10 ** 10) }} {{ 1 if id }}",
        "{{ '%05d %s' % (id, question) }} {{ '{:>8} {n}'.format(id, n=names) }} {{ id % 7 }} {{ meta | tojson(2) }}",
        "{% macro m(x, y=2) %}{{ x * y }}{{ caller() }}{% endmacro %}{% call m('a') %}b{% endcall %}",
        "{% set a, b = names[:2] %}{% set c | upper %}{{ a }}{% endset %}{% filter title %}{{ b ~ c }}{% endfilter %}",
        "{% for key, value in meta.items() %}{{ key.center(9) }}{{ value }}{% else %}none{% endfor %}",
        "{% for x in [[1, [2]], 3] recursive %}{{ loop(x) if x is iterable else x }}{% endfor %}",
        "{{ question | wordwrap(8) | indent(2) | replace('two', '2') | truncate(1000000000) }}",
    ],
)
def test_an_ordinary_template_gives_what_jinja_gives(template):
    plain = jinja2.sandbox.ImmutableSandboxedEnvironment(undefined=jinja2.StrictUndefined)
    assert render("prompt", template, ROW) == plain.from_string(template).render(ROW)


def test_a_long_row_has_a_larger_budget():
    assert len(render("prompt", "{{ book | trim | upper }}", {"book": "word" * 3_000_000})) == 12_000_000


def test_an_expression_keeps_its_type_and_has_the_same_budget():
    assert evaluate("targets", "names", ROW) == evaluate("targets", "{{ names | map('lower') }}", ROW) == ROW["names"]
    with pytest.raises(BadInput, match="`targets`: 'absent' is undefined"):
        evaluate("targets", "absent", ROW)
    with pytest.raises(BadInput, match="`targets`: it takes more than"):
        evaluate("targets", "names * 100000000", ROW)


@pytest.mark.parametrize("key", ["prompt", "system"])
def test_rows_that_each_fit_may_be_too_much_together(tmp_path, monkeypatch, key):
    monkeypatch.setattr(budget, "MAX_TASK_CHARACTERS", 1000)

    def plan(times):
        task = QUIZ | {key: f"{{{{ question * {times} }}}}"}
        return lmtrial.plan(write_trial(tmp_path, models={"m": {"answers": {"quiz": "a.csv"}}}, tasks={"quiz": task}))

    assert plan(20)["tasks"]["quiz"]["n"] == 24
    with pytest.raises(BadInput, match="characters in all, the limit for this task"):
        plan(1000)
