import base64
import io
import re
import subprocess
import sys
from pathlib import Path

import pytest
from PIL import Image

from regpipe.errors import ConfigError
from regpipe.report import check_settings
from regpipe.report.pdf.paper import PAPERS
from regpipe.report.theme import Theme

MANUAL = (Path(__file__).parents[2] / "docs" / "report.md").read_text("utf-8")
EXTENDS = '{% extends "regpipe/group.html" %}\n'


@pytest.fixture(scope="module")
def women(fitted):
    return fitted("women", "weight ~ height")


@pytest.fixture
def overriding(tmp_path):
    def write(name, source):
        (tmp_path / name).write_text(source, "utf-8-sig")
        return f"[report]\ntemplates = '{tmp_path}'"

    return write


def test_the_manuals_override_changes_single_blocks(women, overriding):
    source = re.search(r"(?s)```jinja\n(.*?)```", MANUAL)[1]
    report = women.render("html", "pdf", settings=overriding("group.html", source))
    for text in (report.text, " ".join(report.pages)):
        assert "All rows, 15 rows. Released by" in text
        assert "Largest residuals" not in text
        assert "Coefficients" in text


def test_the_manual_lists_every_block():
    templates = Theme(PAPERS["A4"], None, {}).environment()
    for name in ("document.html", "overview.html", "groups.html", "group.html", "card.html", "records.html"):
        row = next(line for line in MANUAL.splitlines() if line.startswith(f"| `{name}`"))
        assert set(re.findall(r"`(\w+)`", row.split("|")[2])) == set(templates.get_template(name).blocks)


@pytest.mark.parametrize(
    ("name", "source", "message"),
    [
        ("group.html", EXTENDS + "{% block footer %}{{ 1 + }}{% endblock %}", "group.html, line 2"),
        ("group.html", EXTENDS + "{% block foter %}{% endblock %}", 'Did you mean "footer"'),
        ("group.html", "{% block footer %}x{% endblock %}", "must start with"),
        ("group.html", '{% extends "group.html" %}', "must start with"),
        ("overveiw.html", "x", 'Did you mean "overview.html"'),
    ],
)
def test_a_faulty_template_is_refused_before_the_fit(women, overriding, name, source, message):
    with pytest.raises(ConfigError, match=message):
        check_settings(women.config(overriding(name, source)))


def test_an_unknown_variable_names_its_line(women, overriding):
    with pytest.raises(ConfigError, match=r"group\.html, line 2: .*nmae"):
        women.render(
            settings=overriding("group.html", EXTENDS + "{% block footer %}{{ group.nmae }}{% endblock %}")
        )


def test_rendering_fetches_nothing(women, overriding, tmp_path):
    Image.new("RGB", (4, 4)).save(image := tmp_path / "stamp.png")
    source = EXTENDS + f'{{% block footer %}}<img src="{image.as_uri()}">{{% endblock %}}'
    with pytest.raises(ConfigError, match="fetches nothing"):
        women.render("pdf", settings=overriding("group.html", source))


def test_logo_and_paper(women, tmp_path):
    Image.new("RGB", (120, 40), "teal").save(content := io.BytesIO(), "PNG")
    (tmp_path / "logo.png").write_bytes(content.getvalue())
    report = women.render("html", "pdf", settings=f"[report]\npaper = 'letter'\nlogo = '{tmp_path}/logo.png'")
    first = report.pdf.pages[0]
    assert (first.mediabox.width, first.mediabox.height) == pytest.approx((612, 792))
    assert [each.image.size for each in first.images] == [(120, 40)]
    assert base64.b64encode(content.getvalue()).decode() in report.html


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("logo = 'absent.png'", "report.logo: cannot read"),
        ("logo = 'job.toml'", "not a usable image"),
        ("templates = 'absent'", "report.templates: cannot read"),
        ("paper = 'foolscap'", "A4"),
        ("max_groups = -1", '"all"'),
    ],
)
def test_bad_settings(women, settings, message):
    with pytest.raises(ConfigError, match=message):
        check_settings(women.config(f"[report]\n{settings}"))


def test_a_misspelt_label_gives_a_notice(women):
    (notice,) = women.render(settings="[labels]\nheigth = { unit = 'in' }\nage = { unit = 'y' }").notices
    assert 'Did you mean "height"' in notice


def test_without_pango_the_message_has_the_command(tmp_path):
    (tmp_path / "weasyprint.py").write_text("print('advice'); raise OSError('cannot load library')")
    script = "from regpipe.report.pdf.printing import print_pages; print_pages('', {})"
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert re.search(r"MachineError: A PDF needs the Pango library.*\n.*(install|-S) .*pango", done.stderr)
    assert done.stdout == ""
