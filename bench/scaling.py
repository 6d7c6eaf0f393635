"""Whether Gatepost's cost grows no faster than its work. Start it with bench/run."""

import asyncio
import statistics
import sys
import time
from collections.abc import Awaitable, Callable
from functools import partial

import proxies
import uvloop
from clients import Http
from peers import CONNECTIONS, MEGABYTE, calls
from proxies import ECHO, Running, key, running

REPEATS = 3  # of each size, on a new process; a figure is their median


def beside(proxy: Running) -> Http:
    assert isinstance(proxy.client, Http)
    return proxy.client.beside()


async def cost(
    launch: proxies.Launch, server: list[str], work: Callable[[Running], Awaitable[object]]
) -> tuple[float, float]:
    """CPU seconds, and the megabytes by which the work raised the peak of memory."""
    async with running(launch, server) as proxy:
        cpu, peak = proxy.cpu(), proxy.peak_megabytes()
        await work(proxy)
        return proxy.cpu() - cpu, proxy.peak_megabytes() - peak


async def results(megabytes: int) -> tuple[float, float]:
    return await cost(
        proxies.gatepost, ECHO, lambda proxy: calls([proxy.client], 600, megabytes * MEGABYTE, 10)
    )


async def tools(count: int) -> tuple[float, float]:
    async def work(proxy: Running) -> None:
        for _ in range(10):
            await proxy.client.request("tools/list", {})
            await proxy.client.call()

    return await cost(proxies.gatepost, [*ECHO, "--tools", str(count)], work)


async def visitors(count: int, *, distinct: bool) -> tuple[float, float]:
    """Each opens a session, makes five calls and stays. They share a server, whose cost is not ours."""

    async def work(proxy: Running) -> None:
        clients = [Http(proxy.port, key(number * distinct)) for number in range(count)]
        for client in clients:
            await client.greet()
        for client in clients * 5:
            await client.call()
        for client in clients:
            client.close()

    return await cost(
        partial(proxies.gatepost, callers=count if distinct else 1, isolation="shared"), ECHO, work
    )


async def growth() -> None:
    print("\n| Ten times the | CPU, s | Ratio | Added peak memory, MB | Ratio |\n|---|---|---|---|---|")
    for label, measure, small in [
        ("result size, 2 to 20 MB", results, 2),
        ("tools, 100 to 1,000", tools, 100),
        ("callers, 100 to 1,000", partial(visitors, distinct=True), 100),
        ("open sessions, 100 to 1,000", partial(visitors, distinct=False), 100),
    ]:
        runs = [(*await measure(small), *await measure(10 * small)) for _ in range(REPEATS)]
        cpu, memory, more_cpu, more_memory = map(statistics.median, zip(*runs, strict=True))
        cells = f"{cpu:.2f} to {more_cpu:.2f} | {more_cpu / cpu:.1f} | {memory:.0f} to {more_memory:.0f}"
        print(f"| {label} | {cells} | {more_memory / memory:.1f} |", flush=True)


async def neighbours() -> None:
    """Small calls on one session, while another session, with a server of its own, does something large."""
    print("\n| While another client | Median, ms | 99th percentile, ms | Slowest, ms |\n|" + "---|" * 4)
    async with running(proxies.gatepost, [*ECHO, "--tools", "1000"]) as proxy:
        other = Http(proxy.port, key())
        await other.greet()
        await asyncio.gather(other.call(), proxy.client.call())

        async def repeat(action: Callable[[], Awaitable[object]]) -> None:
            end = time.perf_counter() + 8
            while time.perf_counter() < end:
                await action()

        for label, action in [
            ("does nothing", partial(asyncio.sleep, 0.1)),
            ("lists 1,000 tools under a `hide` rule", partial(other.request, "tools/list", {})),
            ("pulls 20 MB results", partial(other.call, 20 * MEGABYTE)),
        ]:
            latencies, _ = await asyncio.gather(calls([proxy.client], 8), repeat(action))
            cuts = statistics.quantiles(latencies, n=100)
            print(
                f"| {label} | {cuts[49] * 1e3:.1f} | {cuts[98] * 1e3:.1f} | {max(latencies) * 1e3:.0f} |",
                flush=True,
            )


async def endurance() -> None:
    async with running(proxies.gatepost) as proxy:
        readings = []
        for count in (20_000, 90_000, 90_000):
            await calls([beside(proxy) for _ in range(CONNECTIONS)], 3600, most=count)
            readings.append(f"{proxy.megabytes():.1f}")
    print(f"\nMemory after 20,000, 110,000 and 200,000 calls: {', '.join(readings)} MB.")


if __name__ == "__main__":
    parts = {"growth": growth, "neighbours": neighbours, "endurance": endurance}
    for part in sys.argv[1:] or parts:
        uvloop.run(parts[part]())
