"""Tasks on a Dask cluster. Input and results travel in the messages, so no file system is shared."""

import logging
import pickle
import zlib
from collections import deque
from collections.abc import Callable, Generator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from uuid import uuid4

import distributed

from haizea_rm.formats.values.basic import shown
from haizea_rm.model.errors import InputError, UnavailableError
from haizea_rm.simulation.sweep.task import Ending, Task, code_digest, failure, perform

_CONNECT_TIMEOUT = 10  # seconds
_SENT_PER_THREAD = 2  # tasks; more would only take up the scheduler's memory

_dask: Any = distributed  # most of it has no type annotations


def run_on_cluster(
    address: str, warn: Callable[[str], None], tasks: Sequence[Task], folder: Path
) -> Generator[tuple[Task, Ending], None, None]:
    waiting = deque(tasks)
    sent: dict[object, Task] = {}  # by future
    with _connect(address) as client:
        if not client.nthreads():
            warn(f"Waiting for a worker to join {address}")
            client.wait_for_workers(1)
        ended = _dask.as_completed(loop=client.loop)
        while waiting or sent:
            room = _SENT_PER_THREAD * max(1, sum(client.nthreads().values()))
            while waiting and len(sent) < room:
                task = waiting.popleft()
                parcel = zlib.compress(pickle.dumps(task))
                future = client.submit(_work, parcel, code_digest(), key=f"haizea-{uuid4().hex}")
                sent[future] = task
                ended.add(future)
            future = next(ended)
            if future.cancelled() and client.status != "running":
                raise UnavailableError(f"lost the Dask scheduler at {address}; run the sweep again to go on")
            task = sent.pop(future)
            yield task, _collect(future, folder / task.name)


def _connect(address: str) -> Any:
    # It logs a traceback for what is reported here in a line.
    logging.getLogger("distributed.client").setLevel(logging.CRITICAL)
    try:
        # Client would take half a minute to give up on these.
        _dask.comm.get_address_host_port(address)
        if address.startswith("tls://") and not _dask.Security().get_connection_args("client")["ssl_context"]:
            raise ValueError("Dask's configuration has no certificates under distributed.comm.tls")
        return _dask.Client(address, timeout=_CONNECT_TIMEOUT, set_as_default=False)
    except (ValueError, TypeError) as error:
        raise InputError(f"cannot use {shown(address)} as a Dask scheduler's address: {error}") from None
    except OSError as error:
        raise UnavailableError(f"cannot reach the Dask scheduler at {address}: {error}") from None


def _collect(future: Any, out: Path) -> Ending:
    try:
        answer: tuple[Ending, dict[str, bytes]] = future.result()
    except Exception as error:
        return failure(error)
    finally:
        future.release()
    ending, files = answer
    out.mkdir()
    for name, packed in files.items():
        (out / Path(name).name).write_bytes(zlib.decompress(packed))
    return ending


def _work(parcel: bytes, code: str) -> tuple[Ending, dict[str, bytes]]:
    if code != code_digest():
        return Ending("the worker has another version of haizea_rm: install the same on every machine"), {}
    with TemporaryDirectory(prefix="haizea-") as out:
        ending = perform(pickle.loads(zlib.decompress(parcel)), Path(out))
        return ending, {path.name: zlib.compress(path.read_bytes()) for path in Path(out).iterdir()}
