"""The destination [email]."""

from pathlib import Path

from regpipe.config.delivery import EmailConfig
from regpipe.deliver.letters import Letter
from regpipe.deliver.mail.smtp import Mailer
from regpipe.deliver.outcome import Delivery


def check(email: EmailConfig, folder: Path) -> None:
    Mailer(email, folder).check()


def connect(email: EmailConfig, folder: Path) -> str:
    with Mailer(email.model_copy(update={"retries": 0}), folder) as mailer:
        mailer.insist(mailer.rehearse(email.to))
    login = "login and the " if email.username or email.oauth else ""
    return f"{mailer.server} accepts the {login}addresses."


def send(email: EmailConfig, delivery: Delivery) -> None:
    from regpipe.deliver.mail.mailing import Mailing

    with Mailer(email, delivery.folder) as mailer:
        mailing = Mailing(email, mailer, delivery)
        delivery.afterwards.append(mailing.follow_up)
        mailing.send_all()


def tell(email: EmailConfig, folder: Path, letter: Letter) -> None:
    if email.to:
        with Mailer(email, folder) as mailer:
            mailer.insist(mailer.send(letter.message(email.sender, email.to), email.to))
