"""On Windows, a job object ends a server's processes when its last handle closes."""

import asyncio
import sys
from collections.abc import Callable

from gatepost.upstream.keeper import GRACE

assert sys.platform == "win32"

import win32api  # noqa: E402
import win32con  # noqa: E402
import win32job  # noqa: E402


def confine(pid: int) -> Callable[[], None]:
    job = win32job.CreateJobObject(None, "")
    limits = win32job.QueryInformationJobObject(job, win32job.JobObjectExtendedLimitInformation)
    limits["BasicLimitInformation"]["LimitFlags"] |= win32job.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE
    win32job.SetInformationJobObject(job, win32job.JobObjectExtendedLimitInformation, limits)
    process = win32api.OpenProcess(win32con.PROCESS_SET_QUOTA | win32con.PROCESS_TERMINATE, False, pid)
    win32job.AssignProcessToJobObject(job, process)

    def let_go() -> None:
        asyncio.get_running_loop().call_later(GRACE, job.Close)

    return let_go
