"""Through the command: what is wrong with a feed reaches the people who get the mail."""

import io
import resource

import polars as pl
import pytest


def limit_memory():
    resource.setrlimit(resource.RLIMIT_AS, (16 * 10**9, 16 * 10**9))


@pytest.mark.slow
def test_a_parquet_file_that_is_corrupt_inside_gives_a_message_and_a_mail(job, smtp):
    pl.DataFrame({"site": ["a", "b", "c"] * 15, "x": 1, "y": 2}).write_parquet(saved := io.BytesIO())
    # The first page says that its dictionary has 3 entries. Make that 2³¹ - 1.
    content = saved.getvalue().replace(b"\x4c\x15\x06", b"\x4c\x15\xfe\xff\xff\xff\x0f", 1)
    (job.folder / "data.csv").write_bytes(content)
    result = job.configure(email=smtp.settings())(exits=3, prepare=limit_memory)
    assert "memory allocation of" in result.stderr
    assert "data.csv is damaged" in smtp.mails[0].text


@pytest.mark.slow
def test_a_notice_is_mailed_as_needing_attention_only_if_it_bears_on_the_numbers(job, smtp):
    job.configure(email=smtp.settings(when="attention"))
    for ending, mails in (("\nSource: the lab\n", 0), ("York,3", 1)):
        with (job.feed().folder / "data.csv").open("a") as feed:
            feed.write(ending)
        assert "left out" in job().stderr
        assert len(smtp.mails) == mails
    assert smtp.mails[0].subject.endswith("needs attention, but the input does")
    assert smtp.mails[0].text.count("is cut off") == 1
