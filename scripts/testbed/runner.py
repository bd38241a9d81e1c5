"""Runs trials in a shuffled order on several beds at once, and keeps each result in a file."""

import contextlib
import hashlib
import json
import random
import shutil
import sys
import threading
import time
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from pathlib import Path

from . import backing, trial
from .bed import Bed
from .cases import CASES
from .session import Result
from .trial import Trial

STAGGER_S = 1.5  # between the beds' starts, so that their saves do not fall together


@dataclass
class Runner:
    program: Path
    folder: Path
    beds: int

    def path(self, stage: str, one: Trial, suffix: str) -> Path:
        return self.folder / stage / f"{one.name}.{suffix}"

    def result(self, stage: str, one: Trial) -> Result | None:
        path = self.path(stage, one, "json")
        kept: Result = json.loads(path.read_text()) if path.exists() else {}
        return kept if kept.get("trial") == asdict(one) else None

    def inputs(self, one: Trial) -> str:
        """A digest of what a result depends on, besides the trial."""
        digest = hashlib.sha256(self.program.read_bytes() + repr(CASES[one.case]).encode())
        if "/" in one.controller:
            digest.update(Path(one.controller).read_bytes())
        return digest.hexdigest()

    def keep(self, stage: str, one: Trial, result: Result) -> None:
        draft = self.path(stage, one, "draft")
        draft.write_text(json.dumps({"trial": asdict(one), "inputs": self.inputs(one)} | result))
        draft.replace(self.path(stage, one, "json"))

    def warn_of_old_results(self, stage: str, trials: list[Trial]) -> None:
        kept = [(one, result) for one in trials if (result := self.result(stage, one))]
        if old := sum(result.get("inputs") != self.inputs(one) for one, result in kept):
            said = f"{old} of {len(trials)} results are of another build, policy or case"
            print(f"{stage}: {said}. To redo them, delete {self.folder / stage}", file=sys.stderr)

    def run(self, stage: str, trials: list[Trial]) -> list[Result]:
        """In the order of `trials`. Those that have a result already are not run again."""
        (self.folder / stage).mkdir(parents=True, exist_ok=True)
        self.warn_of_old_results(stage, trials)
        missing = [one for one in trials if not self.result(stage, one)]
        random.Random(stage).shuffle(missing)
        if missing:
            prepared = backing.prepare(self.program, self.folder)
            waiting = deque(missing)
            shutil.rmtree(self.folder / "origins", ignore_errors=True)  # of another build, perhaps
            with ThreadPoolExecutor(self.beds) as pool:
                try:
                    beds = range(min(self.beds, len(missing)))
                    list(pool.map(lambda bed: self.work(stage, waiting, prepared, bed), beds))
                finally:
                    waiting.clear()
        return [result for one in trials if (result := self.result(stage, one))]

    def work(self, stage: str, waiting: deque[Trial], prepared: Path, number: int) -> None:
        time.sleep(number * STAGGER_S)
        with contextlib.ExitStack() as cleanup:
            cleanup.callback(waiting.clear)  # a failure ends the other beds too
            bed = Bed(cleanup)
            folder = self.folder / f"garage-{threading.get_native_id()}"
            garage = cleanup.enter_context(backing.serve(prepared, folder))
            while one := take(waiting):
                paths = self.folder / "origins", self.path(stage, one, "jsonl")
                result = trial.run(one, self.program, bed, garage, *paths)
                self.keep(stage, one, result)
                said = f"{one.name}: {result['stall_s']:.2f} s of stall, {len(waiting)} runs to go"
                print(f"{stage}: {said}", file=sys.stderr, flush=True)


def take(waiting: deque[Trial]) -> Trial | None:
    try:
        return waiting.popleft()
    except IndexError:
        return None
