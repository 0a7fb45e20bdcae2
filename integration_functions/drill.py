"""The Cancel Drill (`make drill`): six jobs of 100 ms on two lanes, and a cancel at 30 ms."""

import asyncio
import statistics
import time
from dataclasses import dataclass, field

from durable_execution import (
    Branch,
    CancellationToken,
    CancellationTokenSource,
    DurableContext,
    OperationCanceledError,
    StepContext,
    durable_execution,
)
from durable_execution.testing import Execution, LocalRunner

JOBS, LANES = 6, 2
JOB_SECONDS, CANCEL_SECONDS = 0.1, 0.03
RUNNING_JOB, QUEUED_JOB, EVERYTHING = 0, 3, None
ROUNDS = 21


@dataclass
class Run:
    """What one round did. Times are milliseconds from the call of `ctx.parallel`."""

    began: float = 0
    started: list[tuple[int, float]] = field(default_factory=list)
    finished: list[int] = field(default_factory=list)
    returned: float = 0

    def now(self) -> float:
        return (time.perf_counter() - self.began) * 1000


async def run_round(target: int | None, *, skip_time: bool = False, replay: bool = False) -> tuple[Run, Execution]:
    """Cancels the job with this index, or the whole batch."""
    run = Run()

    async def work(step: StepContext, token: CancellationToken, index: int) -> int:
        run.started.append((index, run.now()))
        await asyncio.sleep(JOB_SECONDS)
        run.finished.append(index)
        return index

    async def job(ctx: DurableContext, token: CancellationToken, index: int) -> int:
        return await ctx.step(work, index)

    @durable_execution
    async def handler(event: None, ctx: DurableContext) -> list[str]:
        if not ctx.is_replaying:
            run.began = time.perf_counter()
        source = CancellationTokenSource()
        source.cancel_after(CANCEL_SECONDS)
        jobs = [Branch(job, index, token=source.token if index == target else None) for index in range(JOBS)]
        try:
            batch = await ctx.parallel(jobs, max_concurrency=LANES, token=source.token if target is None else None)
            outcome = [item.status.value for item in batch.items]
        except OperationCanceledError:
            outcome = []
        if not ctx.is_replaying:
            run.returned = run.now()
        if replay:
            await ctx.wait(1)
        return outcome

    return run, await LocalRunner(handler, skip_time=skip_time).run()


async def measure(title: str, target: int | None) -> None:
    rounds = [await run_round(target) for _ in range(ROUNDS)]
    runs = [run for run, _ in rounds]
    print(title)
    for ran, finished, cancelled in sorted(
        {
            (tuple(index for index, _ in run.started), len(run.finished), execution.result.count("CANCELLED"))
            for run, execution in rounds
        }
    ):
        ending = "the batch raised" if target is None else f"{cancelled} cancelled"
        print(f"    jobs that ran: {', '.join(map(str, ran))}; {finished} finished; {ending}")
    if target == RUNNING_JOB:
        print(f"    the next job started at {_median([run.started[LANES][1] for run in runs])}; the aim is 41 ms")
    aim = "; the aim is 35 ms" if target is None else ""
    print(f"    the batch returned at {_median([run.returned for run in runs])}{aim}")


def _median(times: list[float]) -> str:
    return f"{statistics.median(times):.1f} ms (from {min(times):.1f} to {max(times):.1f})"


async def main() -> None:
    print(f"{JOBS} jobs of 100 ms on {LANES} lanes, cancelled at 30 ms.")
    print(f"Real time on the embedded service; medians of {ROUNDS} rounds.\n")
    await measure(f"(a) Cancel running job {RUNNING_JOB}", RUNNING_JOB)
    await measure(f"(b) Cancel queued job {QUEUED_JOB}", QUEUED_JOB)
    await measure("(c) Cancel everything", EVERYTHING)


if __name__ == "__main__":
    asyncio.run(main())
