"""What can be told about a delivery before there is a run to deliver."""

from regpipe.analyses import TABLES
from regpipe.config import Config
from regpipe.deliver.destinations import configured, destination
from regpipe.deliver.outcome import Outcome
from regpipe.errors import ConfigError, did_you_mean


def check_settings(config: Config) -> None:
    """Stops a run whose config contradicts itself.

    What the machine lacks tonight does not stop it: the outputs are made, and can be delivered later.
    """
    if config.email and config.email.recipients and not config.model.group_by:
        raise ConfigError(f"{config.file}: email.recipients needs model.group_by. Without groups, use to.")
    if config.archive and config.archive.folder(config.folder) == config.output_dir:
        raise ConfigError(f"{config.file}: archive.to is the output folder. Give the archive its own.")
    known = [name for name, table in TABLES.items() if not table.internal]
    for table in config.publish.tables if config.publish else ():
        if table not in known:
            hint = did_you_mean(table, known) or f" The tables are: {', '.join(known)}."
            raise ConfigError(f'{config.file}: publish.tables: there is no table "{table}".{hint}')


def check_ready(config: Config) -> None:
    """For `validate`: also refuses a missing secret, certificate, recipients file or extra."""
    from regpipe.deliver.mail.owners import read_recipients

    check_settings(config)
    for name, section in configured(config).items():
        try:
            destination(name).check(section, config.folder)
        except ConfigError as error:
            raise ConfigError(f"{config.file}: {error}") from None
    if config.email and (file := config.email.recipients):
        recipients = read_recipients(file, config.model.group_by, config.folder)
        if recipients.faults:
            raise ConfigError("\n".join(recipients.faults))


def connect(config: Config) -> Outcome:
    """For `validate --connect`: tries every destination, and sends nothing."""
    outcome = Outcome()
    for name, section in configured(config).items():
        with outcome.attempt(f"[{name}] cannot be used"):
            outcome.done.append(f"[{name}] {destination(name).connect(section, config.folder)}")
    if not configured(config):
        outcome.notices.append("The config has no destination to connect to.")
    return outcome


def notices(config: Config) -> list[str]:
    if config.email and not config.email.to and not config.webhook:
        return [
            "[email] has no `to`, so nobody would hear of a failure. Add the address of whoever runs this."
        ]
    return []
