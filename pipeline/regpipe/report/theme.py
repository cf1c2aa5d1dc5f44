"""The report's look: the templates, a user's overrides of them, the logo and the paper."""

import base64
import io
import re
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING
from xml.etree import ElementTree

import jinja2
from jinja2 import nodes
from PIL import Image

from regpipe.errors import ConfigError, did_you_mean
from regpipe.report.pdf.paper import PAPERS, Paper

if TYPE_CHECKING:
    from regpipe.config.report import ReportConfig

BUILT_IN = "regpipe"  # the prefix by which an override names the template that it extends
LARGEST_LOGO = 5_000_000
# The end of a name in Hebrew or Arabic letters, where an English sentence goes on with a figure.
BEFORE_A_FIGURE = re.compile(r"(?<=[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc])(?=\s*[(=:;,.]\W*\d.*[A-Za-z])")


@dataclass(frozen=True)
class Theme:
    """Holds contents and no paths, since a worker may be on another machine."""

    paper: Paper
    logo: str | None  # a data: URL
    overrides: dict[str, str]

    def __hash__(self) -> int:
        return hash((self.paper, self.logo, *self.overrides.items()))

    def environment(self) -> jinja2.Environment:
        own = jinja2.PackageLoader("regpipe")
        overrides = jinja2.FunctionLoader(
            lambda name: (self.overrides[name], name, None) if name in self.overrides else None
        )
        return jinja2.Environment(
            loader=jinja2.ChoiceLoader([overrides, own, jinja2.PrefixLoader({BUILT_IN: own})]),
            autoescape=jinja2.select_autoescape(disabled_extensions=["css", "js"], default=True),
            undefined=jinja2.StrictUndefined,
            finalize=_left_to_right,
            trim_blocks=True,
            lstrip_blocks=True,
            auto_reload=False,
        )

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Turns a failure inside a user's template into a message that names the line."""
        try:
            yield
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)
            if not (own := [frame for frame in frames if frame.filename in self.overrides]):
                raise
            missing = "there is no template " * isinstance(error, jinja2.TemplateNotFound)
            raise ConfigError(
                f"report.templates: {own[-1].filename}, line {own[-1].lineno}: {missing}{error}. "
                "docs/report.md lists the templates and their variables."
            ) from None


def _left_to_right(value: object) -> object:
    """A figure would else join the right-to-left name before it, and show on its far side."""
    if type(value) is not str or value.isascii():  # markup has been through here already
        return value
    return BEFORE_A_FIGURE.sub("\N{LEFT-TO-RIGHT MARK}", value)


def data_url(media_type: str, content: bytes) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


def load_theme(report: "ReportConfig", folder: Path) -> Theme:
    theme = Theme(
        PAPERS[report.paper],
        _logo(folder / Path(report.logo).expanduser()) if report.logo else None,
        _overrides(folder / Path(report.templates).expanduser()) if report.templates else {},
    )
    _check_overrides(theme)
    return theme


def _logo(path: Path) -> str:
    try:
        if path.stat().st_size > LARGEST_LOGO:
            raise ConfigError(f"report.logo: {path} is over the limit of 5 MB. Save a smaller copy.")
        content = path.read_bytes()
    except OSError as error:
        raise ConfigError(f"report.logo: cannot read {path}: {error.strerror}.") from None
    try:
        if path.suffix.lower() == ".svg":
            ElementTree.fromstring(content)
            return data_url("image/svg+xml", content)
        with Image.open(io.BytesIO(content), formats=["PNG", "JPEG", "GIF", "WEBP"]) as image:
            image.load()
            if image.mode == "CMYK":  # PDF/A allows one colour space
                image.convert("RGB").save(converted := io.BytesIO(), "PNG")
                return data_url("image/png", converted.getvalue())
            return data_url(f"image/{str(image.format).lower().replace('mpo', 'jpeg')}", content)
    except (OSError, ElementTree.ParseError, Image.DecompressionBombError):
        raise ConfigError(
            f"report.logo: {path} is not a usable image. Save it as PNG, JPEG or SVG."
        ) from None


def _overrides(folder: Path) -> dict[str, str]:
    found = {}
    try:
        for path in sorted(folder.iterdir()):
            if path.suffix in (".html", ".css", ".js") and not path.name.startswith("."):
                found[path.name] = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise ConfigError(f"report.templates: cannot read {error.filename}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise ConfigError(f"report.templates: {path} is not UTF-8. Save it as UTF-8.") from None
    return found


def _check_overrides(theme: Theme) -> None:
    """Jinja passes over a misspelt file or block in silence."""
    environment, own = theme.environment(), jinja2.PackageLoader("regpipe")
    for name, source in theme.overrides.items():
        where, names = f"report.templates: {name}", own.list_templates()
        with theme.blamed():
            environment.get_template(name)
        if name not in names:
            if not any(name in other for key, other in theme.overrides.items() if key != name):
                hint = did_you_mean(name, names) or f" The templates are: {', '.join(names)}."
                raise ConfigError(f"{where} overrides no template, and none includes it.{hint}")
            continue
        tree, known = environment.parse(source), list(environment.get_template(f"{BUILT_IN}/{name}").blocks)
        blocks = [node for node in tree.body if isinstance(node, nodes.Block)]
        extends, line = tree.find(nodes.Extends), f'{{% extends "{BUILT_IN}/{name}" %}}'
        texts = (node for output in tree.body if isinstance(output, nodes.Output) for node in output.nodes)
        only_blocks = blocks and all(isinstance(n, nodes.TemplateData) and not n.data.strip() for n in texts)
        if (extends and getattr(extends.template, "value", None) == name) or (only_blocks and not extends):
            raise ConfigError(f"{where} must start with {line} to override single blocks.")
        for block in blocks if extends else ():
            if block.name not in known:
                hint = did_you_mean(block.name, known) or f" The blocks are: {', '.join(known)}."
                raise ConfigError(f'{where}, line {block.lineno}: there is no block "{block.name}".{hint}')
