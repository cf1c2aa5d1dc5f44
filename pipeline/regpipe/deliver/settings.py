"""What can be told about a delivery before the fit, without a connection."""

from regpipe.config import Config
from regpipe.deliver.smtp import Mailer
from regpipe.deliver.stores import open_store
from regpipe.errors import ConfigError


def check_settings(config: Config) -> None:
    """Stops a run whose config contradicts itself.

    What the machine lacks tonight does not stop it: the outputs are made, and can be delivered later.
    """
    if config.email and config.email.recipients and not config.model.group_by:
        raise ConfigError(f"{config.file}: email.recipients needs model.group_by. Without groups, use to.")
    if config.archive and config.archive.folder(config.folder) == config.output_dir:
        raise ConfigError(f"{config.file}: archive.to is the output folder. Give the archive its own.")


def check_ready(config: Config) -> None:
    """For `validate`: also refuses a missing password, certificate, recipients file or extra."""
    from regpipe.deliver.owners import read_recipients

    check_settings(config)
    if config.archive:
        open_store(config.archive, config)
    if config.email:
        try:
            Mailer(config.email, config.folder)
        except ConfigError as error:
            raise ConfigError(f"{config.file}: {error}") from None
        if config.email.recipients and (faults := read_recipients(config).faults):
            raise ConfigError("\n".join(faults))


def notices(config: Config) -> list[str]:
    if config.email and not config.email.to:
        return [
            "[email] has no `to`, so nobody would hear of a failure. Add the address of whoever runs this."
        ]
    return []
