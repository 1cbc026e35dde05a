"""Running work on a Dask cluster, as Prefect tasks."""

import functools
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from pathlib import Path
from typing import Any

from prefect import task
from prefect.cache_policies import NO_CACHE

from seqflow.base.errors import InputError
from seqflow.base.files import folder_digest, value_digest
from seqflow.text.pieces import Executor, using_executor

_cluster: ContextVar[Executor | None] = ContextVar("cluster", default=None)
_torch_lock = threading.Lock()
"""torch's seed and threads belong to the whole process, and a worker may run several tasks."""


@functools.cache
def source_digest() -> str:
    """Of the library. Whether flows/ and tasks/ lie inside it depends on how it was installed."""
    parts = (folder for folder in Path(__file__).parents[1].glob("*/") if folder.name not in ("flows", "tasks"))
    return value_digest({folder.name: folder_digest(folder, "**/*.py") for folder in parts if folder.name[0] != "_"})


def with_own_threads(work: Callable[..., Any]) -> Callable[..., Any]:
    """On a worker, `work` then runs alone and on as many threads as here, so that it gives the same weights."""
    import torch

    threads = torch.get_num_threads()

    def fit(*arguments: Any) -> Any:
        return _on_threads(threads, work, *arguments)

    return fit


def _on_threads(threads: int, work: Callable[..., Any], *arguments: Any) -> Any:
    import torch

    with _torch_lock:
        torch.set_num_threads(threads)
        return work(*arguments)


@task(cache_policy=NO_CACHE, persist_result=False, task_run_name="{title}")
def remote(title: str, call: Callable[[], Any], source: str) -> Any:
    if source != source_digest():
        raise InputError("A worker has another version of seqflow. Install this very one on every machine.")
    return call()


@contextmanager
def connected(address: str | None) -> Iterator[None]:
    """Dask hands the work of a worker that dies to another."""
    if not address:
        yield
        return
    try:
        from prefect_dask.task_runners import DaskTaskRunner
    except ImportError:
        raise InputError("--cluster needs Dask. In seqflow's folder, run: pip install '.[cluster]'") from None
    with DaskTaskRunner(address=address, client_kwargs={"timeout": 10}) as runner:
        try:
            runner.client.wait_for_workers(1, timeout=60)
        except (OSError, ValueError, RuntimeError):
            raise InputError(f"No Dask scheduler with a worker answers at {address}. Check --cluster.") from None

        def submit(work: Callable[..., Any], *arguments: Any) -> Any:
            title = getattr(work, "func", work).__name__.strip("_")
            return runner.submit(remote, {"title": title, "call": partial(work, *arguments), "source": source_digest()})

        token = _cluster.set(Executor(submit, 2 * sum(runner.client.nthreads().values())))
        try:
            yield
        finally:
            _cluster.reset(token)


def current_cluster() -> Executor | None:
    return _cluster.get()


def spreading_pieces() -> Any:
    """Inside this, a corpus' pieces go to the cluster, if there is one."""
    return using_executor(current_cluster())
