"""A Dask cluster as an executor, once it is known to be fit for the job."""

import logging
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Executor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from regpipe.errors import ConfigError, MachineError, require_extra

PATIENCE = 10  # seconds, for the scheduler to answer and for its first worker to join
MUST_MATCH = ("regpipe", "polars")


@dataclass(frozen=True)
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
                f"The worker {blind[0]} cannot see {what}. Point {key} at a folder that every worker mounts at "
                "the same path, or at S3 with the AWS_ variables set for the workers too."
            )


@contextmanager
def connect(scheduler: str) -> Iterator[Cluster]:
    require_extra("cluster", "distributed", "compute.scheduler")
    import distributed

    # Dask would log, with tracebacks, what is reported here in a few lines.
    logging.getLogger("distributed").setLevel(logging.CRITICAL)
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
        _check_versions(client)
        try:
            yield Cluster(client)
        except distributed.KilledWorker:
            raise MachineError(
                "A task ended every worker that tried it, most likely for lack of memory. Lower compute.memory."
            ) from None
        except (CancelledError, distributed.comm.CommClosedError):
            raise MachineError(f"The connection to the Dask scheduler at {scheduler} was lost.") from None


def _check_versions(client: Any) -> None:
    # Nested, so that it travels whole to a worker that lacks regpipe.
    def versions() -> dict[str, str]:
        from importlib import metadata

        return {
            name: next((each.version for each in metadata.distributions(name=name)), "none")
            for name in MUST_MATCH
        }

    ours = versions()
    for worker, theirs in client.run(versions).items():
        for name in MUST_MATCH:
            if theirs[name] != ours[name]:
                raise MachineError(
                    f"The worker {worker} has {name} {theirs[name]}, and this machine has {ours[name]}. "
                    "Install the same version on every worker, and restart them."
                )
