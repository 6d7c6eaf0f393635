"""This process's stdin and stdout as asynchronous streams.

Threads do the reading and writing, since these may be pipes, sockets, files or a terminal, on any system.
"""

import asyncio
import os
import queue
import sys
import threading
from contextlib import suppress

CHUNK = 256 * 1024
MAX_UNWRITTEN = 8 * 1024 * 1024  # past this, no more is read until the client reads
STDIN, STDOUT, STDERR = range(3)


class Pipes:
    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._read: asyncio.Queue[bytes] = asyncio.Queue()
        self._may_read = threading.Semaphore(2)
        self._to_write: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self._queued = self._written = 0  # each is changed by one thread alone
        self._finished = asyncio.Event()
        # From here on, anything else that prints does so on stderr.
        sys.stdout.flush()
        self._out = os.dup(STDOUT)
        os.dup2(STDERR, STDOUT)
        threading.Thread(target=self._keep_reading, daemon=True).start()
        threading.Thread(target=self._keep_writing, daemon=True).start()

    @property
    def congested(self) -> bool:
        return self._queued - self._written > MAX_UNWRITTEN and not self._finished.is_set()

    async def read(self) -> bytes:
        """Empty once the input has ended, or nobody reads the output."""
        while self.congested:
            await asyncio.sleep(0.02)
        data = await self._read.get()
        self._may_read.release()
        return data

    def write(self, data: bytes) -> None:
        if not self._finished.is_set():
            self._queued += len(data)
            self._to_write.put(data)

    async def close(self, patience: float) -> None:
        self._to_write.put(None)
        with suppress(TimeoutError):
            await asyncio.wait_for(self._finished.wait(), patience)

    def _keep_reading(self) -> None:
        with suppress(RuntimeError):  # the loop has closed
            with suppress(OSError):
                while self._may_read.acquire() and (data := os.read(STDIN, CHUNK)):
                    self._loop.call_soon_threadsafe(self._read.put_nowait, data)
            self._loop.call_soon_threadsafe(self._read.put_nowait, b"")

    def _keep_writing(self) -> None:
        with suppress(OSError), open(self._out, "wb") as out:
            while (data := self._to_write.get()) is not None:
                out.write(data)
                self._written += len(data)
                if self._to_write.empty():
                    out.flush()
        with suppress(RuntimeError):
            self._loop.call_soon_threadsafe(self._finished.set)
            self._loop.call_soon_threadsafe(self._read.put_nowait, b"")
