"""Writes a new release's goldens: `python -m tests.compatibility.record v0_2`. It never overwrites any."""

import asyncio
import gzip
import io
import json
import sys
import tempfile
import uuid
from contextlib import closing, redirect_stdout
from datetime import UTC, datetime
from pathlib import Path
from unittest.mock import patch

from durable_execution.integrations.s3 import S3Offload
from durable_execution.local.serving.database import open_database
from durable_execution.local.serving.formats import Queued
from durable_execution.local.serving.store import Store
from tests.compatibility.goldens import HERE, Stage, bodies_in, rewrite_rows, workflows_of

STARTED_AT = datetime(2025, 1, 1, tzinfo=UTC).timestamp()
OUTPUTS = ("histories", "objects", "state.db.gz", "expected.json")


def with_lambdas_paths(text):
    """Stack traces would name the folders of whoever records."""
    return text.replace(f"{HERE.parents[1]}/", "/var/task/").replace(f"{sys.base_prefix}/", "/var/lang/")


def store_with_lambdas_paths(offload, text, *, store=S3Offload._store):
    """An object is named by its digest, so it cannot be mended afterwards."""
    return store(offload, with_lambdas_paths(text))


async def play(name, stage):
    """Acts as the outside world, up to the moment that is saved."""
    execution = stage.execution
    if name.startswith("late"):
        stage.service.hold_back = lambda wire: stage.clock.epoch_seconds() < STARTED_AT + 2.5
    if name in getattr(stage.workflows, "PLAYS", ()):
        await stage.workflows.PLAYS[name](stage)
        return
    await execution.advance(0.5)
    match name:
        case "cut_short":
            return
        case "paused":
            await execution.pause()
        case "cancel_answered":
            await execution.cancel("changed my mind")
        case "callbacks":
            await (await execution.callback("answered")).succeed({"sku": "tea", "price": "1.10"})
            await (await execution.callback("rejected")).fail("over budget", error_type="Refused", data="7")
    await execution.advance(2 * 3600)


async def record_story(folder, name, store):
    """Saves it in flight. What is expected of a later release is how this one goes on from there."""
    workflows = workflows_of(folder)
    function = {"cancel": "Cancellable", "held": "Holding"}.get(name.partition("_")[0], "Stories")
    workflows.recording = True
    async with Stage(workflows, function, name, str(uuid.uuid4()), STARTED_AT) as stage:
        with redirect_stdout(io.StringIO()):
            await play(name, stage)
        store.save(stage.service.take_changed())
        events = with_lambdas_paths(",\n".join(map(json.dumps, stage.execution.history)))
        (folder / "histories" / f"{name}.json").write_text(f'{{"Events": [\n{events}\n]}}\n')
        workflows.recording = False
        with redirect_stdout(io.StringIO()) as output:
            for sandbox in list(stage._world.sandboxes):
                sandbox.kill()
            outcome = await stage.finish()
    return {"function": function, "bodies": bodies_in(output.getvalue()), "outcome": outcome}


def record(folder):
    if existing := [name for name in OUTPUTS if (folder / name).exists()]:
        sys.exit(f"{folder.name} already has {', '.join(existing)}. Goldens are never regenerated: use a new folder.")
    if not (folder / "workflows.py").is_file():
        sys.exit(f"{folder.name} has no workflows.py. See docs/compatibility.md.")
    stories = workflows_of(folder).STORIES
    (folder / "histories").mkdir()
    with tempfile.TemporaryDirectory() as scratch, patch.object(S3Offload, "_store", store_with_lambdas_paths):
        path = Path(scratch, "state.db")
        with closing(open_database(path)) as db:
            store = Store(db)
            expected = {name: asyncio.run(record_story(folder, name, store)) for name in stories}
            store.enqueue(Queued(str(uuid.uuid4()), "Plain", '"queued"', None))
            rewrite_rows(db, with_lambdas_paths)
            db.execute("VACUUM")
        (folder / "state.db.gz").write_bytes(gzip.compress(path.read_bytes(), mtime=0))
    lines = ",\n".join(f"{json.dumps(name)}: {json.dumps(each)}" for name, each in expected.items())
    (folder / "expected.json").write_text(f"{{\n{lines}\n}}\n")


if __name__ == "__main__":
    record(HERE / sys.argv[1]) if len(sys.argv) == 2 else sys.exit(__doc__)
