"""Running work on a Dask cluster, as Prefect tasks."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any

from prefect import task
from prefect.cache_policies import NO_CACHE

from seqflow.base.errors import InputError
from seqflow.runtime.source import source_digest
from seqflow.text.pieces import Executor, using_executor

_cluster: ContextVar[Executor | None] = ContextVar("cluster", default=None)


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
