"""Trains a policy for Stoker's controller on recordings of `stoker controller record`."""

import argparse
import importlib.util
import os
import re
import shlex
import sys
from collections.abc import Callable
from pathlib import Path

PROGRAM = "python -m stoker.trainer"
PACKAGES = {
    "train": ("numpy", "torch", "gymnasium", "stable_baselines3"),
    "accuracy": ("numpy",),
}
SEED_MAX, STEPS_MAX = (1 << 32) - 1, 10**10


class _RefusedError(Exception):
    pass


def _number(least: int, most: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        try:
            value = float(re.sub(r",(?=\d{3}(?!\d))", "_", text))
        except ValueError:
            value = least - 1
        if not (least <= value <= most and value == int(value)):
            raise argparse.ArgumentTypeError(
                f"{text!r} is not a whole number from {least} to {most:,}"
            )
        return int(value)

    return parse


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog=PROGRAM, description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    train = commands.add_parser("train", help="fit the simulator, train on it, and write a policy")
    accuracy = commands.add_parser("accuracy", help="report the fitted simulator's error")
    for command in train, accuracy:
        command.add_argument("recordings", nargs="+", type=Path, metavar="RECORDING")
        command.add_argument("--seed", type=_number(0, SEED_MAX), default=0, help="0 by default")
    train.add_argument(
        "--algorithm",
        type=lambda text: text.strip().lower(),
        choices=("ppo", "sac"),
        default="ppo",
        help="ppo by default",
    )
    train.add_argument("--output", type=Path, required=True, metavar="FILE")
    train.add_argument("--no-history", action="store_true", help="show it only the newest tick")
    train.add_argument(
        "--steps",
        type=_number(1, STEPS_MAX),
        help="simulated ticks to learn from; the default takes about five minutes",
    )
    accuracy.add_argument("--held-out", nargs="+", type=Path, required=True, metavar="RECORDING")
    return parser


def _say(line: str) -> None:
    print(line, flush=True)


def _check_output(output: Path, recordings: list[Path]) -> None:
    if output.exists() and not output.is_file():
        raise _RefusedError(f"--output {output} is not a regular file")
    if output.exists() and any(path.exists() and path.samefile(output) for path in recordings):
        raise _RefusedError(f"--output {output} is one of the recordings")
    if not output.parent.is_dir() or not os.access(output.parent, os.W_OK):
        raise _RefusedError(f"--output {output} is not in a folder that can be written to")


def _replace(path: Path, content: bytes) -> None:
    """A server that opens the file meanwhile gets the old policy or the new one."""
    draft = path.with_name(f".policy-{os.getpid()}")
    try:
        with draft.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _train(arguments: argparse.Namespace, command: str) -> None:
    from .fit import fit
    from .recording import read

    _check_output(arguments.output, arguments.recordings)
    recordings = read(arguments.recordings)
    fitted = fit(recordings, seed=arguments.seed)
    _say(fitted.describe())

    from .training import Request, train

    request = Request(
        arguments.algorithm, arguments.seed, arguments.steps, not arguments.no_history, command
    )
    _replace(arguments.output, train(fitted, recordings, request, _say))
    _say(f"Wrote {arguments.output}. To watch it without letting it act:")
    _say(f"  stoker controller set {shlex.quote(str(arguments.output.absolute()))} --shadow")


def _report_accuracy(arguments: argparse.Namespace) -> None:
    from .accuracy import report
    from .fit import fit
    from .recording import read

    recordings, held_out = read(arguments.recordings), read(arguments.held_out)
    _say(report(fit(recordings, seed=arguments.seed), recordings, held_out))


def main(words: list[str]) -> int:
    arguments = _parser().parse_args(words)
    missing = [name for name in PACKAGES[arguments.command] if not importlib.util.find_spec(name)]
    if missing:
        advice = "in Stoker's source folder, run: pip install '.[trainer]'"
        print(f"{PROGRAM}: it needs {', '.join(missing)}; {advice}", file=sys.stderr)
        return 1
    from .recording import RecordingError

    try:
        if arguments.command == "train":
            _train(arguments, f"{PROGRAM} {shlex.join(words)}")
        else:
            _report_accuracy(arguments)
    except (RecordingError, _RefusedError, OSError) as error:
        print(f"{PROGRAM}: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print(f"{PROGRAM}: interrupted; nothing was written", file=sys.stderr)
        return 130
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
