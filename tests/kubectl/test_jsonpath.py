import random
from contextlib import suppress

import pytest

from moorage.kubectl.jsonpath import JsonPathError, Template, column_path, go_text

DATA = {
    "items": [
        {"name": "a", "cpu": 1, "labels": {"kubernetes.io/os": "linux"}, "ports": [80, 443]},
        {"name": "b", "cpu": 4, "off": True, "ports": []},
        {"name": "c)", "cpu": 8},
    ]
}
TEMPLATES = {
    "{.items[*].name}": "a b c)",
    "{.items[0].cpu} and {$.items[-1].cpu}": "1 and 8",
    "{.items[1:].cpu}|{.items[:-1].cpu}|{.items[::2].cpu}|{.items[2,0].cpu}": "4 8|1 4|1 8|8 1",
    "{.items[0]['name', 'cpu']}": "a 1",
    r"{.items[*].labels.kubernetes\.io/os}": "linux",
    "{.items[0].labels}{.items[0].ports}{.items[1].off}": '{"kubernetes.io/os":"linux"}[80,443]true',
    "{..cpu}": "1 4 8",
    "{.nothing.more}": "",
    "{.items[?(@.cpu>=4)].name}": "b c)",
    '{.items[?(@.name == "c)")].cpu}': "8",
    "{.items[?(@.off)].name}{.items[?(@.off==true)].name}": "bb",
    r'{range .items[*]}{.name}:{range .ports[*]}{@},{end}{"\n"}{end}.': "a:80,443,\nb:\nc):\n.",
}


@pytest.mark.parametrize("template", TEMPLATES)
def test_templates(template):
    assert Template(template).render(DATA) == TEMPLATES[template]


@pytest.mark.parametrize(
    ("template", "message"),
    [
        ("{.items", "unclosed action"),
        ("{.items[0}", "unterminated array"),
        ("{.items[?(@.a}", "unterminated filter"),
        ('{"a}', "unterminated quoted string"),
        ("{items}", "unrecognized identifier items"),
        ("{end}", "not in range"),
        ("{.items[3]}", "array index out of bounds: index 3, length 3"),
        ("{.items[0].name[0]}", "string is not array or slice"),
        ('{.items[?(@.cpu=="1")]}', "incompatible types"),
        ("{range @}" * 1000, "inside one another"),
    ],
    ids=lambda text: text[:30],
)
def test_mistakes(template, message):
    with pytest.raises(JsonPathError, match=message):
        Template(template).render(DATA)


@pytest.mark.parametrize("text", ["items[0]", ".items[0]", "{items[0]}", "{.items[0]}"])
def test_a_column_may_leave_out_its_braces_and_dot_and_shows_values_as_go_does(text):
    (found,) = column_path(text).find(DATA)

    assert go_text(found) == "map[cpu:1 labels:map[kubernetes.io/os:linux] name:a ports:[80 443]]"


def test_a_damaged_template_gives_text_or_a_clear_error():
    rng = random.Random(1)
    pieces = [*"{}[]()'\"\\.,:*?@$!<=>-+0é \n", "..", "range ", "{end}", "[?(", "\\u12", "9" * 30, "1.5", ""]
    rendered = 0
    for _ in range(5000):
        text = rng.choice(list(TEMPLATES))
        for _ in range(rng.randint(1, 3)):
            at = rng.randrange(len(text) + 1)
            text = text[:at] + rng.choice(pieces) + text[at + rng.randint(0, 2) :]
        with suppress(JsonPathError):
            column_path(text).find(DATA)
        with suppress(JsonPathError):
            rendered += isinstance(Template(text).render(DATA), str)
    assert 500 < rendered < 4500
