"""A Dask cluster as an executor, once it is known to be fit for the job."""

import logging
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Executor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from regpipe.errors import ConfigError, MachineError, require_extra

PATIENCE = 10  # seconds, for the scheduler to answer and for its first worker to join
MUST_MATCH = ("regpipe", "polars")


@dataclass(frozen=True, eq=False, repr=False)
class Cluster:
    client: Any

    @property
    def executor(self) -> Executor:
        executor: Executor = self.client.get_executor(pure=False)
        return executor

    @property
    def _workers(self) -> list[dict[str, Any]]:
        return list(self.client.scheduler_info(n_workers=-1)["workers"].values())

    @property
    def threads(self) -> int:
        return sum(int(worker["nthreads"]) for worker in self._workers)

    @property
    def memory_per_task(self) -> int | None:
        """Dask pauses a worker at 80% of its limit."""
        shares = [
            int(0.7 * each["memory_limit"] / each["nthreads"])
            for each in self._workers
            if each["memory_limit"]
        ]
        return min(shares, default=None)

    def require(self, sees: Callable[[], bool], what: str, key: str) -> None:
        if blind := [worker for worker, seen in self.client.run(lambda: sees()).items() if not seen]:
            raise MachineError(
                f"The worker {blind[0]} cannot see {what}. Point {key} at a folder that every worker mounts "
                "at the same path, or at S3 with the AWS_* variables set for the workers too."
            )


def worker_folder() -> Path:
    """In a task: the worker's own folder, which Dask clears once that worker has gone."""
    import distributed

    return Path(distributed.get_worker().local_directory)


@contextmanager
def connect(scheduler: str) -> Iterator[Cluster]:
    require_extra("cluster", "distributed", "compute.scheduler")
    import distributed

    # Dask would log, with tracebacks, what is reported here in a few lines.
    for logger in ("distributed", "distributed.client"):
        logging.getLogger(logger).setLevel(logging.CRITICAL)
    warnings.filterwarnings("ignore", category=distributed.versions.VersionMismatchWarning)
    warnings.filterwarnings("ignore", "Sending large graph")  # advice that no user could follow
    try:
        client: Any = distributed.Client(scheduler, timeout=PATIENCE, set_as_default=False)  # type: ignore[no-untyped-call]
    except OSError:
        raise MachineError(
            f"The Dask scheduler at {scheduler} did not answer in {PATIENCE} s. "
            "Check that it runs, and compute.scheduler."
        ) from None
    except (ValueError, TypeError, RuntimeError) as error:
        raise ConfigError(
            f'compute.scheduler ("{scheduler}") cannot be used: {error}. Write "tcp://host:8786".'
        ) from None
    with client:
        try:
            client.wait_for_workers(1, timeout=PATIENCE)
        except TimeoutError:
            raise MachineError(f"The Dask scheduler at {scheduler} has no workers. Start one.") from None
        try:
            _check_versions(client, scheduler)
            yield Cluster(client)
        except distributed.KilledWorker:
            raise MachineError(
                "A task ended every worker that tried it, most likely for lack of memory. "
                "Lower compute.memory, or give each worker more."
            ) from None
        except distributed.scheduler.NoWorkerError:
            raise MachineError(f"The Dask scheduler at {scheduler} has lost all its workers.") from None
        except (CancelledError, distributed.comm.core.CommClosedError, distributed.client.ClosedClientError):
            raise MachineError(f"The connection to the Dask scheduler at {scheduler} was lost.") from None


def _check_versions(client: Any, scheduler: str) -> None:
    """The scheduler too, since it unpacks each task."""
    found = client.get_versions(packages=list(MUST_MATCH))
    others = {f"worker {address}": each for address, each in found["workers"].items()}
    ours = _deciding(found["client"])
    for who, versions in (others | {f"scheduler {scheduler}": found["scheduler"]}).items():
        for name, theirs in _deciding(versions).items():
            if theirs != ours[name]:
                raise MachineError(
                    f"The {who} has {f'{name} {theirs}' if theirs else f'no {name}'}, and this machine has "
                    f"{name} {ours[name]}. Install the same version throughout the cluster, and restart it."
                )


def _deciding(versions: dict[str, Any]) -> dict[str, str | None]:
    packages = versions["packages"]
    python = ".".join(packages["python"].split(".")[:2])
    return {"Python": python} | {name: packages.get(name) for name in (*MUST_MATCH, "distributed")}
