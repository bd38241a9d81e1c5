"""The programs in examples/ do what they say."""

import subprocess
import sys

import pytest

from harness import BINARY, REPOSITORY, require_model

# On each of two ranks: 320 tensors of the model, and Adam's step and two moments for each of its
# 161 parameters.
TENSORS = 2 * (320 + 3 * 161)


@pytest.mark.unsanitized
def test_a_real_checkpoint_survives_sigkill_bit_for_bit():
    example = REPOSITORY / "examples/survive_a_crash.py"
    command = [sys.executable, example, "--stoker", BINARY, "--model", require_model()]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "killed with signal 9" in done.stdout
    assert "/__0_0.distcp" in done.stdout and "/__1_0.distcp" in done.stdout
    assert f"All {TENSORS} tensors of the two ranks are identical" in done.stdout


@pytest.mark.unsanitized
def test_a_real_kv_cache_gives_the_same_tokens_after_a_restart():
    command = [sys.executable, REPOSITORY / "examples/kv_offload.py", "--stoker", BINARY]
    command += ["--model", require_model("gpt2", "gpt2"), "--blocks", "3", "--rounds", "1"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "3 of them come back" in done.stdout and "The tokens are the same" in done.stdout
    assert done.stdout.count("Henrietta Vandermolen") == 2
