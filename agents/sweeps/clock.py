"""The CPU time of a run, with that of the processes that it starts."""

import ctypes
import functools
import multiprocessing
import os
import platform
import sys
import time
from contextlib import suppress

import psutil

if sys.platform == "win32":
    # Windows adds up children's time only for a job object, which they inherit.
    _BASIC_ACCOUNTING, _TICKS_PER_SECOND = 1, 1e7

    @functools.cache
    def _job_object() -> int:
        job: int = ctypes.windll.kernel32.CreateJobObjectW(None, None)
        ctypes.windll.kernel32.AssignProcessToJobObject(job, ctypes.c_void_p(-1))
        return job

    def cpu_seconds() -> float:
        totals = (ctypes.c_int64 * 6)()
        ctypes.windll.kernel32.QueryInformationJobObject(
            _job_object(), _BASIC_ACCOUNTING, totals, ctypes.sizeof(totals), None
        )
        user, kernel = totals[:2]
        return float(user + kernel) / _TICKS_PER_SECOND or time.process_time()

else:

    def cpu_seconds() -> float:
        alive = [psutil.Process(each.pid).cpu_times() for each in multiprocessing.active_children()]
        ended = os.times()
        children = ended.children_user + ended.children_system
        return time.process_time() + children + sum(each.user + each.system for each in alive)


def processor() -> str:
    with suppress(OSError), open("/proc/cpuinfo", encoding="utf-8") as lines:
        for line in lines:
            if line.startswith("model name"):
                return line.partition(":")[2].strip()
    return platform.processor() or platform.machine()
