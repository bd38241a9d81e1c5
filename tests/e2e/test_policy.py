"""Learned policies: the trainer writes them, and the C code runs them as PyTorch would."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from harness import REPOSITORY, require
from harness.environment import BINARY, unavailable, with_changes

pytestmark = pytest.mark.xdist_group("trainer")  # one worker imports PyTorch
MIB = 1 << 20
TOLERANCE = 1e-4


@pytest.fixture(scope="module")
def trainer():
    names = "environment", "export", "network", "recording", "scenario", "training", "window"
    require(module="stable_baselines3")
    torch = require(module="torch")
    torch.set_num_threads(1)
    modules = {name: require(module=f"stoker.trainer.{name}") for name in names}
    return SimpleNamespace(torch=torch, np=require(module="numpy"), **modules)


def run_replay(policy, lines=""):
    program = BINARY.parent / "tests/policy_replay"
    if not program.exists():
        unavailable("needs a build with -DSTOKER_TESTS=ON, such as build-sanitize")
    return subprocess.run([program, policy], input=lines, capture_output=True, text=True)


def decide_in_c(trainer, policy, readings):
    rows = trainer.np.hstack([readings.flows, readings.stocks, readings.levels]).tolist()
    done = run_replay(policy, "".join(" ".join(map(repr, row)) + "\n" for row in rows))
    assert done.returncode == 0, done.stderr
    return trainer.np.array([line.split()[:-1] for line in done.stdout.splitlines()], float)


def decide_in_pytorch(trainer, network, readings):
    """By PyTorch's own layers, which the trainer's shorter way must equal too."""
    window, seen = trainer.window.Window(1, network.token_count), []
    for tick in range(len(readings)):
        window.push(readings.part([tick]))
        seen.append(window.tokens()[0])
    tokens = trainer.np.array(seen)
    with trainer.torch.no_grad():
        standard = (trainer.torch.from_numpy(tokens) - network.center) * network.scale
        states = (network.embedding(standard) + network.positions).transpose(0, 1)
        for layer in network.layers:
            states = layer(states)
        levels = network.output(network.hidden(network.norm(states[0])).relu()).tanh().numpy()
    assert abs(network.choose(tokens) - levels).max() < TOLERANCE
    return levels


def random_network(trainer, tokens=16, layers=1):
    trainer.torch.manual_seed(tokens + layers)
    network = trainer.network.Network(tokens, layers)
    for tensor in network.state_dict().values():
        tensor += 0.1 * trainer.torch.randn(tensor.shape)
    return network


def random_readings(trainer, count, seed=0):
    """Saves that are near and far apart, one that outlasts the window, and as long a lull."""
    np, recording = trainer.np, trainer.recording
    chance = np.random.default_rng(seed)

    def amounts(names):
        scales = [2 if name.endswith("_s") else 1e8 if "bytes" in name else 100 for name in names]
        shape = count, len(names)
        return chance.random(shape) ** 3 * scales * (chance.random(shape) > 0.2)

    levels = chance.uniform(-1, 1, (count, 6))
    readings = recording.Readings(amounts(recording.FLOWS), amounts(recording.STOCKS), levels)
    spells = [5, 3, 1, 2, 2, 1, 3, 4, 20, 6, 45, 2, 250, 3, 9, 245, 7, 2]
    saving = np.resize(np.repeat(np.arange(len(spells)) % 2, spells), count)
    waiting = saving * (chance.random(count) < 0.3)
    readings["seconds"][:] = chance.uniform(0.24, 0.27, count)
    readings["written_bytes"][:] = chance.random(count) * MIB / 2 + (saving - waiting) * 9 * MIB
    readings["room_wait_s"][:] = chance.random(count) / 10 + waiting
    readings["capacity_bytes"][:] *= 10
    return readings


def exported(trainer, network, tick_s=0.25):
    most = trainer.np.full(len(trainer.window.MEASURES), 9.0)
    return trainer.export.export(network, most, tick_s, {"command": 'é "\n'})


@pytest.mark.parametrize(("tokens", "layers", "ticks"), [(16, 1, 1), (16, 2, 3), (1, 1, 1)])
def test_c_matches_pytorch(trainer, tmp_path, tokens, layers, ticks):
    network, readings = random_network(trainer, tokens, layers), random_readings(trainer, 630)
    (path := tmp_path / "policy").write_bytes(exported(trainer, network, 0.25 * ticks))

    ours = decide_in_c(trainer, path, readings)
    theirs = decide_in_pytorch(trainer, network, readings.merged(ticks))
    # Before its first tick it leaves the levers alone, and between two it repeats itself.
    expected = trainer.np.vstack([readings.levels[: ticks - 1], theirs.repeat(ticks, axis=0)])
    assert abs(ours - expected[: len(ours)]).max() < TOLERANCE
    assert theirs.std(axis=0).min() > 100 * TOLERANCE


@pytest.mark.parametrize("name", ["ppo", "sac"])
def test_built_in_policies_are_the_files_and_say_how_they_were_made(trainer, name):
    path = REPOSITORY / f"policies/{name}.safetensors"
    tensors, metadata = opened(path)
    assert metadata["algorithm"] == name and f"--seed {metadata['seed']}" in metadata["command"]
    readings = random_readings(trainer, 100)
    theirs = decide_in_pytorch(trainer, loaded(trainer, tensors, metadata), readings)
    assert abs(decide_in_c(trainer, name, readings) - theirs).max() < TOLERANCE


def test_only_a_policy_with_history_is_moved_by_the_past(trainer, tmp_path):
    one, other = random_readings(trainer, 60), random_readings(trainer, 70, seed=1)
    for part in "flows", "stocks", "levels":
        getattr(other, part)[-1] = getattr(one, part)[-1]
    for tokens in 1, 16:
        (path := tmp_path / "policy").write_bytes(
            exported(trainer, random_network(trainer, tokens))
        )
        last = [decide_in_c(trainer, path, readings)[-1].tolist() for readings in (one, other)]
        assert (last[0] == last[1]) == (tokens == 1)


def test_the_oldest_slice_shows_the_save_that_is_due(trainer):
    readings, window = random_readings(trainer, 72), trainer.window.Window(2, 16)
    readings["room_wait_s"][:], readings["read_bytes"][:] = 0, MIB
    readings["written_bytes"][:] = (trainer.np.arange(72) % 24 < 2) * 9 * MIB
    for tick in range(72):
        window.push(readings.part([tick, tick]))
    window.reset(trainer.np.array([False, True]))
    kept, emptied = window.tokens()
    features = dict(zip(trainer.window.FEATURES, kept.T.tolist(), strict=True))
    assert features["saving"] == [0] * 15 + [1]
    assert features["until_save"][0] == 0 and features["saves_seen"][0] == 2
    assert features["read_progress"][0] == pytest.approx(23 / 24)
    assert not emptied.any()


def opened(path):
    """With the format's own library."""
    with require(module="safetensors").safe_open(path, "np") as file:
        names = file.keys()
        return {name: file.get_tensor(name) for name in names}, file.metadata()


def loaded(trainer, tensors, metadata):
    network = trainer.network.Network(int(metadata["tokens"]), int(metadata["layers"]))
    weights = {name: trainer.torch.tensor(tensor) for name, tensor in tensors.items()}
    del weights["familiar_most"]
    network.load_state_dict(weights)
    return network


def test_a_damaged_or_mismatched_file_is_refused_with_the_cause(trainer, tmp_path):
    path = tmp_path / "policy"
    path.write_bytes(good := exported(trainer, random_network(trainer)))
    assert run_replay(path).returncode == 0
    tensors, metadata = opened(path)

    def saying(**changes):
        return trainer.export.pack(tensors, metadata | changes)

    def holding(name, tensor):
        changed = {key: one for key, one in (tensors | {name: tensor}).items() if one is not None}
        return trainer.export.pack(changed, metadata)

    bias = tensors["output.bias"]
    cases = [
        (b"", "too short"),
        (b'{"stoker_recording":1}\n', "no safetensors file"),
        (good[:-1], "damaged"),
        (good[:-9] + bytes([good[-9] ^ 1]) + good[-8:], "checksum does not match"),
        (good.replace(b'"tick_ms":"250"', b'"tick_ms":"750"'), "checksum does not match"),
        (good + bytes(MIB), "larger than 1 MiB"),
        (require(module="safetensors.numpy").save(tensors), "not a Stoker policy"),
        (good.replace(b"F32", b"I32", 1), "center is I32, not F32"),
        (saying(stoker_policy="2"), "format 2, and this server reads format 1"),
        (saying(features=metadata["features"] + " more"), "other features"),
        (saying(levers=metadata["levers"].replace("1..32", "1..64")), "other levers"),
        (saying(tick_ms="300"), "not a multiple of 250"),
        (saying(tick_ms="0"), "tick_ms is not a number from 250"),
        (saying(tokens="8"), "neither 1 nor 16"),
        (saying(tokens="1"), "positions does not have the shape [1, 32]"),
        (saying(layers="3"), "layers is not a number from 1 to 2"),
        (saying(layers="2"), "lacks the tensor layers.1.norm1.weight"),
        (holding("output.bias", None), "lacks the tensor output.bias"),
        (holding("output.bias", bias[:5]), "output.bias does not have the shape [6]"),
        (holding("output.weight", tensors["output.weight"].T), "the shape [6, 64]"),
        (holding("output.bias", bias * float("nan")), "output.bias holds"),
        (holding("output.bias", bias * 0 + float("inf")), "output.bias holds inf"),
        (holding("output.bias", bias * 0 - 1e5), "output.bias holds -100000"),
        (holding("extra", bias), "tensors, and its network only"),
    ]
    for content, cause in cases:
        path.write_bytes(content)
        done = run_replay(path)
        assert done.returncode == 1 and cause in done.stderr and str(path) in done.stderr, cause

    os.mkfifo(tmp_path / "pipe")
    for name, cause in (".", "not a regular"), ("pipe", "not a regular"), ("none", "No such file"):
        assert cause in run_replay(tmp_path / name).stderr


def small_fit(trainer, episode_ticks):
    example = trainer.scenario.EXAMPLE
    parts = {"jobs": example.jobs, "tick_s": example.tick_s, "describe": example.describe}
    return SimpleNamespace(episode_ticks=episode_ticks, **parts)


@pytest.mark.parametrize("algorithm", ["ppo", "sac"])
def test_a_seed_decides_the_trained_file_and_c_runs_it(trainer, tmp_path, algorithm):
    def train(seed):
        effort = trainer.training.Effort(4, 1, 1, 1, environments=4)
        request = trainer.training.Request(algorithm, seed, steps=16, effort=effort)
        return trainer.training.train(small_fit(trainer, 4), [], request, lambda line: None)

    (path := tmp_path / "policy").write_bytes(train(1))
    assert path.read_bytes() == train(1)
    tensors, metadata = opened(path)
    assert tensors["norm.bias"].any()  # it began as zeros
    readings = random_readings(trainer, 40)
    theirs = decide_in_pytorch(trainer, loaded(trainer, tensors, metadata), readings)
    assert abs(decide_in_c(trainer, path, readings) - theirs).max() < TOLERANCE


@pytest.mark.soak
@pytest.mark.parametrize("algorithm", ["ppo", "sac"])
def test_training_beats_the_best_static_setting_in_the_simulator(trainer, tmp_path, algorithm):
    request = trainer.training.Request(algorithm, 1, steps=600_000)
    (path := tmp_path / "policy").write_bytes(
        trainer.training.train(trainer.scenario.EXAMPLE, [], request, print)
    )
    ours, static = map(float, re.findall(r"([\d.]+)%", opened(path)[1]["simulated_stall"])[:2])
    assert ours < static


@pytest.mark.soak
def test_the_commands_turn_a_recording_into_a_policy_and_a_report(trainer, tmp_path, capsys):
    main, levers = (require(module=f"stoker.trainer.{name}") for name in ("__main__", "levers"))
    task = trainer.environment.Task(trainer.scenario.exact(trainer.scenario.EXAMPLE), 0.25, 120)
    servers = trainer.environment.Servers(task, 1, 0)
    knobs = dict(zip(levers.NAMES, levers.DEFAULT_VALUES, strict=True))
    lines = [{"stoker_recording": 1, "tick_ms": 250, "drives": 8, "memory_bytes": MIB}]
    for _ in range(task.episode_ticks):
        told = servers.step(levers.DEFAULT_LEVELS[None]).readings
        names = trainer.recording.FLOWS + trainer.recording.STOCKS
        lines.append({"knobs": knobs, **{name: max(told[name].item(), 0) for name in names}})
    job, policy = str(tmp_path / "a job.jsonl"), str(tmp_path / "policy")
    Path(job).write_text("".join(json.dumps(line) + "\n" for line in lines))

    assert main.main(["train", job, "--no-history", "--steps", "1e4", "--output", policy]) == 0
    assert "Simulated stall" in capsys.readouterr().out and run_replay(policy).returncode == 0
    metadata = opened(policy)[1]
    assert metadata["tokens"] == "1" and f"train '{job}' --no-history" in metadata["command"]
    assert main.main(["accuracy", job, "--held-out", job]) == 0
    assert "%" in capsys.readouterr().out


def test_the_environment_keeps_gymnasiums_rules(trainer):
    draw = trainer.scenario.randomised(trainer.scenario.EXAMPLE)
    environment = trainer.environment.Environment(trainer.environment.Task(draw, 0.25, 2))
    require(module="gymnasium.utils.env_checker").check_env(environment, skip_render_check=True)
    environment.reset(seed=1)
    action = environment.action_space.sample()
    assert [environment.step(action)[3] for _ in range(2)] == [False, True]


def test_without_its_packages_the_trainer_says_what_to_install():
    command = [sys.executable, "-S", "-m", "stoker.trainer", "train", "x", "--output", "y"]
    environment = with_changes({"PYTHONPATH": REPOSITORY / "python"})
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 1 and "pip install '.[trainer]'" in done.stderr
    assert "Traceback" not in done.stderr


def test_the_trainer_refuses_bad_arguments_before_it_trains(trainer, tmp_path, capsys):
    main = require(module="stoker.trainer.__main__").main
    (recording := tmp_path / "recording").write_text("not JSON\n")
    for output, cause in [
        (recording, "is one of the recordings"),
        (tmp_path, "is not a regular file"),
        (tmp_path / "none/policy", "is not in a folder"),
        (tmp_path / "policy", str(recording)),
    ]:
        assert main(["train", str(recording), "--algorithm", "SAC", "--output", str(output)]) == 1
        assert cause in capsys.readouterr().err
    for option in (
        "--steps=0",
        "--steps=1.5",
        "--steps=1,5",
        "--steps=nan",
        "--seed=-1",
        "--seed=inf",
    ):
        with pytest.raises(SystemExit):
            main(["train", str(recording), "--output=x", option])
        assert "is not a whole number from" in capsys.readouterr().err
    assert list(tmp_path.iterdir()) == [recording] and recording.read_text() == "not JSON\n"
