"""`make crash-test`. See docs/internals/crash-test.md."""

import argparse
import asyncio
import gc
import os
import shutil
import signal
import sys
import tempfile
from pathlib import Path

from tests.crash.trial import Trial

PROGRESS_SECONDS = 10


def spare_the_cpu():
    """Collect less garbage and repeat no imports, as `conftest.py` arranges for the suite."""
    gc.freeze()
    gc.set_threshold(20_000, 20, 20)
    # With it, each restart forks from a process that has done its imports.
    startup = str(Path(__file__).parents[1] / "support" / "startup")
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [startup, os.environ.get("PYTHONPATH")]))
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)


async def main(trial):
    async def show_progress():
        while True:
            await asyncio.sleep(PROGRESS_SECONDS)
            print(trial.progress(), file=sys.stderr)

    def cut_short():
        print("Finishing the runs that have begun. Press Ctrl-C again to quit at once.", file=sys.stderr)
        trial.cut_short()
        loop.remove_signal_handler(signal.SIGINT)

    loop = asyncio.get_running_loop()
    loop.add_signal_handler(signal.SIGINT, cut_short)
    folder = Path(tempfile.mkdtemp(prefix="bide-crash-"))
    print(f"{trial.runs} runs with seed {trial.seed}, in {folder}", file=sys.stderr)
    showing = asyncio.create_task(show_progress())
    await trial.hold(folder)
    showing.cancel()
    print(trial.progress(), *trial.report(), sep="\n")
    if trial.violations:
        sys.exit(f"The evidence, the logs and Temporal's database are kept in {folder}.")
    shutil.rmtree(folder)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m tests.crash")
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    if options.runs < 1:
        parser.error("--runs must be at least 1")
    spare_the_cpu()
    asyncio.run(main(Trial(options.runs, options.seed)))
