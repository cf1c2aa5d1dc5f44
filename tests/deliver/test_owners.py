import io
import re
from datetime import date, datetime

import polars as pl
import pytest
from pypdf import PdfReader

from regpipe.deliver.mail.owners import assign, read_recipients
from regpipe.runs.saved import SavedRun

A, B, C, TEAM = (f"{name}@example.org" for name in ("a", "b", "c", "team"))


def everything_in(mail):
    """The words of a mail and of its PDF, with the PDF's bookmarks and metadata."""
    (content,) = mail.attachments.values()
    pdf = PdfReader(io.BytesIO(content))
    pages = [page.extract_text() for page in pdf.pages]
    return " ".join([mail.subject, mail.text, mail.html, *pages, str(pdf.outline), str(pdf.metadata)])


def list_owners(job, smtp, text, **changes):
    (job.folder / "owners.csv").write_text(text, "utf-8")
    return job.configure(email=smtp.settings(recipients="owners.csv", **changes))


@pytest.mark.slow
def test_an_owner_sees_nothing_of_the_other_groups(job, smtp):
    """Whatever the others are called and whatever their figures, the owner reads the same words."""
    seen = []
    for others, slope in (
        (["Zebra", "Quagga", *map("Yak{}".format, range(10))], 7.25),
        (["Okapi", "Gnu", *map("Elk{}".format, range(13))], 31.5),
    ):
        job.nights = 0  # the same noise
        job.feed({"Leeds": 900, **dict.fromkeys(others, slope)}, curved=["Leeds", others[2]])
        header, *lines = (job.folder / "data.csv").read_text().splitlines()
        lines += [f"{others[1].upper()},1,1", f"{others[3]},,1"]
        for site in {line.split(",")[0] for line in lines}:
            name = "0" if site == "Leeds" else f"{site}-{len(set(site) - set(site.lower()))}"
            own = [line for line in lines if line.startswith(f"{site},")]
            (job.folder / others[0]).mkdir(exist_ok=True)
            (job.folder / others[0] / f"{name}.csv").write_text("\n".join([header, *own, ""]))
        (job.folder / "feed").unlink(missing_ok=True)
        (job.folder / "feed").symlink_to(others[0])
        job.configure(
            data={"path": "feed/*.csv", "where": f"site <> '{others[0]}'"},
            predict={"at": [{"x": 3}, {"site": others[1], "x": slope}]},
            check=[
                {"name": f"{others[1]} alone is steep", "require": f"site = '{others[1]}'"},
                {"name": "Tight fit", "require": "sigma < 2"},
            ],
            output={"dir": f"out-{slope}"},
        )
        list_owners(job, smtp, f"site,email\nLeeds,{A}\n")()
        assert others[1] in smtp.to(TEAM)[-1].text
        findings = pl.read_parquet(job.folder / f"out-{slope}/latest/findings.parquet")
        assert "unlike_others" in findings.filter(site="Leeds")["finding"]
        words = everything_in(smtp.to(A)[-1])
        assert not any(name.casefold() in words.casefold() for name in others)
        seen.append(re.sub(r"\d{8}T\d{6}\.\d{6}Z|\d\d:\d\d|D:\d{14}|IndirectObject\(.*?\)", "", words))
    assert "Leeds" in seen[0] and "Tight fit" in seen[0]
    assert seen[0] == seen[1]


@pytest.mark.slow
def test_owners_get_their_own_groups_and_the_gaps_are_reported(job, smtp):
    job.feed({"Leeds": 2, "York": 3, "Hull": 4, "Bath": 5})
    text = f"Site;Email\nLeeds;{A}\nYork;{A.upper()}, {B}\nDerby;{C}\nHull;not an address\n"
    smtp.refuse[B.lower()] = "550 No such user"
    stderr = list_owners(job, smtp, text)(exits=4).stderr

    (mail,) = smtp.to(A)
    assert mail.recipients == [A] and mail.message["To"] == A
    assert [site in everything_in(mail) for site in ("Leeds", "York", "Hull", "Bath")] == [1, 1, 0, 0]
    assert smtp.to(C) == []
    for told in (stderr, "".join(mail.text for mail in smtp.to(TEAM))):
        assert re.search("no owner for 2 groups: (Bath, Hull|Hull, Bath)", told)
        assert f"Derby ({C})" in told and "'not an address'" in told and f"not mailed to {B}" in told

    smtp.refuse, smtp.mails = {}, []
    list_owners(job, smtp, text.replace("not an address", C))("deliver")
    assert sorted(mail.recipients for mail in smtp.mails) == [[B], [C]]


@pytest.mark.slow
def test_with_attention_only_owners_with_a_finding_hear_even_of_a_group_that_is_gone(job, smtp):
    list_owners(job, smtp, f"site,email\nLeeds,{A}\nYork,{B}\n", when="attention")()
    assert smtp.mails == []
    job.feed({"Leeds": 2})()
    assert [mail.recipients for mail in smtp.mails] == [[TEAM], [B]]
    words = everything_in(smtp.to(B)[0])
    assert "York" in words and "Leeds" not in words


@pytest.mark.slow
def test_an_owners_report_that_is_too_large_is_kept_for_them(job, smtp):
    list_owners(job, smtp, f"site,email\nLeeds,{A}\n", max_size="2KB")()
    kept = job.latest / "owners" / f"{A}.pdf"
    assert str(kept) in smtp.to(A)[0].text
    assert "Leeds" in "".join(page.extract_text() for page in PdfReader(kept).pages)


def test_a_run_with_coarser_groups_than_the_owners_is_not_sent_to_them(job, smtp):
    job("run", "--no-deliver")
    job.configure(model={"formula": "y ~ x", "group_by": ["site", "bench"]})
    stderr = list_owners(job, smtp, f"site,bench,email\nLeeds,1,{A}\nLeeds,2,{B}\n")(
        "deliver", exits=4
    ).stderr
    assert "model.group_by has changed" in stderr
    assert [mail.recipients for mail in smtp.mails] == [[TEAM]]


def test_a_missing_recipients_file_does_not_stop_the_teams_mail(job, smtp):
    job.configure(email=smtp.settings(recipients="absent.csv"))
    assert "absent.csv" in job(exits=4).stderr
    assert "absent.csv" in smtp.to(TEAM)[0].text


@pytest.mark.parametrize(
    ("keys", "listed", "owned"),
    [
        (["007", "012", "NA", None], ["7", "12.0", "NA", ""], ["007", "012", "NA", None]),
        (["007", "7", "1.10", "1.1"], ["7", "07", "1.10"], ["7", None, "1.10"]),
        (["007", "8"], ["7", "007"], [None, "007"]),
        ([10, 2**60, 2**60 + 1], ["010", "1", str(2**60 + 1)], [10, None, 2**60 + 1]),
        ([0.0, 1.5, 100.0], ["0", "1.50", "100"], [0.0, 1.5, 100.0]),
        ([True, False], ["TRUE"], [True]),
        ([date(2026, 3, 1), date(2026, 3, 2)], ["2026-03-02"], [date(2026, 3, 2)]),
        ([datetime(2026, 3, 1, 6), datetime(2026, 3, 1)], ["2026-03-01T06:00:00"], [datetime(2026, 3, 1, 6)]),
    ],
)
def test_keys_match_as_typed_and_numbers_by_value_where_that_is_safe(job, smtp, keys, listed, owned):
    # The column is named like a result column, so the tables rename it.
    rows = pl.DataFrame({"status": keys}).join(pl.DataFrame({"x": [1, 2, 3], "y": [1, 3, 2]}), how="cross")
    rows.write_parquet(job.folder / "data.parquet")
    job.configure(data={"path": "data.parquet"}, model={"formula": "y ~ x", "group_by": "status"})
    list_owners(job, smtp, "status,email\n" + "".join(f"{key},{n}@x.org\n" for n, key in enumerate(listed)))
    job("fit")

    run = SavedRun.open(job.latest)
    owners, _ = assign(read_recipients("owners.csv", ["status"], job.folder), run)
    found = {o.mailbox: run.restricted_to(o.groups).table("augmented")["status"].to_list() for o in owners}
    assert found == {
        f"{n}@x.org": [key] * 3 for n, key in enumerate(owned) if key is not None or listed[n] == ""
    }


@pytest.mark.slow
def test_a_server_that_stops_taking_mail_costs_the_team_nothing_and_it_hears_later(job, smtp):
    job.feed({"Bath": 2, "Hull": 2, "York": 2})
    list_owners(job, smtp, f"site,email\nBath,{A}\nHull,{B}\nYork,{C}\n", retries=0)
    smtp.quota = 2
    stderr = job(exits=4).stderr
    assert [mail.recipients for mail in smtp.mails] == [[TEAM], [A]]
    assert all(words in stderr for words in (B, C, "421", "failures could not be mailed"))

    unfinished, smtp.quota = job.latest.name, None
    job.feed({"Bath": 2, "Hull": 2, "York": 2}).configure(email=smtp.settings(when="attention"))()
    assert f"--run {unfinished}" in smtp.mails[2].text


def test_the_team_hears_of_an_owners_failure_on_a_new_connection(job, smtp):
    smtp.per_connection = 1
    list_owners(job, smtp, f"site,email\nLeeds,{A}\nYork,{B}\n", retries=0)(exits=4)
    report, failures = smtp.mails
    assert report.recipients == failures.recipients == [TEAM]
    assert all(words in failures.text for words in (A, B, "421", f"--run {job.latest.name}"))


@pytest.mark.slow
def test_reports_printed_ahead_by_workers_each_reach_their_own_owner(job, smtp):
    sites = [f"Site{number:02}" for number in range(21)]
    job.feed(dict.fromkeys(sites, 2))
    job.configure(compute={"workers": 2}, report={"formats": []})
    list_owners(job, smtp, "site,email\n" + "".join(f"{s},{s}@example.org\n" for s in sites), rate=6000)()
    for site in sites:
        (mail,) = smtp.to(f"{site}@example.org")
        assert set(re.findall(r"Site\d\d", everything_in(mail))) == {site}
