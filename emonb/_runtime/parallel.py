"""Running independent tasks on this machine's cores through joblib, or on a Dask cluster."""

import functools
import gc
import multiprocessing
import os
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import BrokenExecutor
from contextlib import AbstractContextManager, closing
from typing import Any

import joblib
from threadpoolctl import threadpool_info, threadpool_limits
from tqdm import tqdm

from emonb._runtime.lazy import GARBAGE
from emonb.core import EmonbError


def cores(jobs: int | None = None) -> int:
    """Return ``jobs``, else ``$EMONB_JOBS``, else the number of cores that this process may use."""
    wanted = str(jobs if jobs is not None else os.environ.get("EMONB_JOBS") or joblib.cpu_count())
    if not wanted.isdecimal() or int(wanted) < 1:
        raise EmonbError(f"The number of jobs must be a whole number from 1 up, not {wanted}.")
    return int(wanted)


def within(jobs: int | None) -> AbstractContextManager[Any]:
    """Hold matrix products to so many :func:`cores` inside a block. Left alone, BLAS takes all that it sees."""
    allowed = [each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"]
    return threadpool_limits(min([cores(jobs), *allowed]), "blas")


def run[Task, Result](
    work: Callable[[Task], Result],
    tasks: Sequence[Task],
    *,
    jobs: int | None = None,
    scheduler: str | None = None,
    title: str | None = None,
    ordered: bool = True,
    processes: bool = False,
) -> Iterator[Result]:
    """Yield ``work(task)`` for each task.

    BLAS is held to one thread, so that cores are not oversubscribed and numbers do not depend on ``jobs``.

    Parameters
    ----------
    work, tasks
        A function, and the arguments to call it with.
    jobs : int, optional
        Cores to use; see :func:`cores`.
    scheduler : str, optional
        The address of a Dask cluster to use in their place.
    title : str, optional
        Puts a progress bar on a terminal.
    ordered : bool
        Yield in the order of the tasks, and not as they finish.
    processes : bool
        Use processes, which take a second to start. Threads are enough for work in compiled loops, but work made
        of many small NumPy calls holds the GIL too often.
    """
    if not tasks:
        return
    if scheduler:
        results = _on_cluster(work, tasks, scheduler, ordered)
    else:
        results = _on_this_machine(work, tasks, min(cores(jobs), len(tasks)), ordered, processes)
    with closing(results):
        yield from tqdm(results, title, len(tasks), leave=False, disable=None if title else True)


def _on_this_machine[Task, Result](
    work: Callable[[Task], Result], tasks: Sequence[Task], count: int, ordered: bool, processes: bool
) -> Generator[Result]:
    options: dict[str, Any] = {"backend": "threading"}
    if processes and not multiprocessing.current_process().daemon:  # A worker of the user's pool may have no children.
        options = {"backend": "loky", "inner_max_num_threads": 1}
        options |= {"initializer": gc.set_threshold, "initargs": (GARBAGE,)}
    try:
        with threadpool_limits(1, "blas"), joblib.parallel_config(n_jobs=count, **options):
            order = "generator" if ordered else "generator_unordered"
            yield from joblib.Parallel(batch_size=1, pre_dispatch="all", return_as=order)(
                map(joblib.delayed(work), tasks)
            )
    except BrokenExecutor as error:
        raise EmonbError("A worker was killed, perhaps for lack of memory. Try fewer --jobs.") from error


def _on_cluster[Task, Result](
    work: Callable[[Task], Result], tasks: Sequence[Task], address: str, ordered: bool
) -> Generator[Result]:
    """joblib's own Dask backend is not used, as it waits for ever once a task has failed."""
    try:
        import distributed
    except ImportError as error:
        raise EmonbError("--scheduler needs Dask. Install emonb with its `cluster` extra.") from error
    try:
        client = distributed.Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise EmonbError(f"No Dask scheduler answers at {address}. Start one with: dask scheduler") from error
    with client:
        try:
            client.wait_for_workers(1, timeout=60)
        except TimeoutError as error:
            raise EmonbError(f"The cluster has no worker. Start one with: dask worker {address}") from error
        futures = [client.submit(functools.partial(_with_one_thread, work, task), pure=False) for task in tasks]
        try:
            for future in futures if ordered else distributed.as_completed(futures, loop=client.loop):
                yield future.result()
                future.release()
        except distributed.KilledWorker as error:
            raise EmonbError("One task killed several workers, perhaps for lack of memory. Give them more.") from error


def _with_one_thread[Result](work: Callable[[Any], Result], task: Any) -> Result:
    threadpool_limits(1, "blas")  # Never undone, as the worker may be running other tasks.
    return work(task)
