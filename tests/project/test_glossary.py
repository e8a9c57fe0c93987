"""The glossary's form, and that each term's section uses it."""

import re
from functools import cache
from typing import NamedTuple

import jupytext

from yolo_edu.course.paths import ROOT, get_lesson_number

GLOSSARY = ROOT / "docs" / "glossary.md"


class Entry(NamedTuple):
    term: str
    definition: str
    chinese: str
    link: str


@cache
def read_rows():
    """Return the body rows of all the tables."""
    lines = [line for line in GLOSSARY.read_text(encoding="utf-8").splitlines() if "](../notebooks/" in line]
    return [[cell.strip() for cell in line.strip("|").split("|")] for line in lines]


def read_entries():
    return [Entry(*row) for row in read_rows() if len(row) == 4]


@cache
def read_sections(script):
    """Return {link text: prose} for each section of a lesson. A section includes its exercises."""
    text = "\n".join(cell.source for cell in jupytext.read(script).cells if cell.cell_type == "markdown")
    title, *sections = re.split(r"^#+ (?!Exercise)", text, flags=re.MULTILINE)[1:]
    sections = [title, *(f"{get_lesson_number(script)} · {section}" for section in sections)]
    return {section.partition("\n")[0]: " ".join(re.sub("[*`]", "", section).split()) for section in sections}


def read_linked_section(link):
    text, stem = re.fullmatch(r"\[(.+)\]\(\.\./notebooks/(\w+)\.ipynb\)", link).groups()
    return read_sections(ROOT / "notebooks" / f"{stem}.py").get(text, "")


def is_used(term, prose):
    """Whole words in any case, with an optional suffix. For "Long name (LN)", both must be there."""
    names = term.removesuffix(")").split(" (")
    return all(re.search(rf"\b{re.escape(name)}(s|es|d|ed)?\b", prose, re.IGNORECASE) for name in names)


def test_terms_are_in_alphabetical_order_and_none_is_repeated():
    terms = [entry.term.casefold() for entry in read_entries()]
    assert len(terms) >= 100
    assert terms == sorted(set(terms))


def test_each_definition_is_one_sentence():
    one_sentence = re.compile(r"[A-Z]([^.?!]|\.(?=\w))+\.")  # a full stop may be inside 0.5 or nn.Module
    assert not [entry.term for entry in read_entries() if not one_sentence.fullmatch(entry.definition)]


def test_each_term_has_simplified_chinese():
    for entry in read_entries():
        assert re.search("[\u4e00-\u9fff]", entry.chinese), entry.term
        assert entry.chinese.encode("gb2312", "replace").count(b"?") == 0, entry.term  # no traditional forms


def test_each_link_names_a_section_of_its_lesson():
    assert not [row[0] for row in read_rows() if not read_linked_section(row[-1])]


def test_each_section_uses_its_terms():
    assert not [
        entry.term for entry in read_entries() if not is_used(entry.term, read_linked_section(entry.link))
    ]


def test_term_matches_whole_words_only():
    assert is_used("Feature map (FM)", "Two feature maps, or FMs.")
    assert not is_used("Hit", "A white board.")
    assert not is_used("Average precision (AP)", "Its average precision appears below.")
