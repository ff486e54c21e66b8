"""The reference is that of the code, and the manual's examples and links are valid."""

import json
import re

import pytest
import yaml

from schemas.descriptions import meanings
from schemas.generate import REFERENCE, settings_schema
from schemas.reference import SECTIONS, reference
from streamfuse import read_fused
from streamfuse.service.settings.schema import Settings
from streamfuse.wire.fused import FusedMessage
from streamfuse.wire.messages import WholeMessage

ROOT = REFERENCE.parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(REFERENCE.parent.glob("*.md"))]


def described(kind):
    return {name for names in meanings(kind) for name in names}


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", REFERENCE.with_name(page).read_text(), re.DOTALL)


def test_the_reference_is_that_of_the_code():
    assert REFERENCE.read_text() == reference(settings_schema()), "run `make schemas`"


def test_every_setting_is_described_or_has_a_section():
    schema = settings_schema()
    for name, kind in SECTIONS.items():
        given = schema["$defs"].get(kind.__name__, schema)["properties"]
        bare = given.keys() - described(kind)
        assert {f"{name}.{each}".lstrip(".") for each in bare} <= SECTIONS.keys()


@pytest.mark.parametrize("kind", [WholeMessage, FusedMessage])
def test_every_field_of_a_message_is_described(kind):
    assert described(kind) == set(kind.__struct_fields__)


@pytest.mark.parametrize("page", ["service.md", "sources.md"])
def test_the_examples_of_settings_are_valid(page):
    least, *_ = map(yaml.safe_load, blocks("service.md", "yaml"))
    for example in blocks(page, "yaml"):
        Settings(**least | yaml.safe_load(example))


def test_the_example_of_a_fused_message_opens():
    _, fused = blocks("messages.md", "json")
    assert read_fused(fused.encode()).detections.labels.tolist() == json.loads(fused)["labels"]


def leads_somewhere(page, link):
    name, _, anchor = link.partition("#")
    target = page.parent / name if name else page
    if not (anchor and target.exists()):
        return target.exists()
    headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
    return anchor in [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_to_a_file_and_a_heading(page):
    links = re.findall(r"\]\((?!https?:)([^)\s]+)\)", page.read_text())
    assert [link for link in links if not leads_somewhere(page, link)] == []
