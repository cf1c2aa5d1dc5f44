"""What a reader sees of a result's report."""

import html
import re


def text_of(result, folder):
    page = result.report(folder / "report.html").read_text("utf-8")
    return " ".join(html.unescape(re.sub(r"(?s)<(style|script)\b.*?</\1>|<[^>]*>", " ", page)).split())
