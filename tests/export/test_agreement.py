"""Each export against Python's `act`, for every shape of law."""

import subprocess

import numpy as np
import onnx
import pandas as pd
import pytest
from export.exported import CORTEX_M4, LAWS, STRICT, InC, InOnnx, compare, paper

import poise


@pytest.fixture(params=[InC, InOnnx])
def runtime(request, tool):
    tool("cc")
    return request.param


@pytest.mark.parametrize("law", LAWS)
def test_it_agrees_with_python_apart_from_ties(law, runtime, tmp_path):
    controller = law()
    steps = 10_000 if law is paper else 1000
    commands, misses, gaps = compare(controller, runtime(controller, tmp_path), steps)
    differs = misses.max(axis=1) > 1e-4
    assert differs.sum() <= 2
    assert (gaps[differs] < 1e-6).all()
    for column, actuator in zip(commands.T, controller.task.actuators.values(), strict=True):
        assert len(set(column)) >= min(3, len(actuator.levels or "many")), "it should be varied"
        if actuator.levels:
            assert set(column) <= set(np.float32(actuator.levels).tolist())
        else:
            assert actuator.range[0] <= column.min() and column.max() <= actuator.range[1]


@pytest.mark.parametrize("bias", [-60, 0, 60])
def test_costs_in_the_sigmoids_tails_and_exact_ties(bias, runtime, tmp_path):
    controller = paper()
    matrix, biases = controller.head.layers()[-1]
    matrix *= bias != 0
    biases[:] = bias
    commands, misses, _ = compare(controller, runtime(controller, tmp_path), 200)
    assert not misses.any()
    assert (12 in commands) == (bias < 0), "costs near 0 differ; of equal ones the first wins"


@pytest.mark.parametrize("law", LAWS)
def test_the_c_passes_its_own_vectors_and_builds_for_a_cortex_m4(law, tool, tmp_path):
    poise.export_controller(law(), "c", tmp_path)
    sources = ["controller.c", "selftest/main.c", "-lm"]
    subprocess.run([tool("cc"), *STRICT, *sources, "-o", "check"], cwd=tmp_path, check=True)
    assert subprocess.run([tmp_path / "check"]).returncode == 0
    arm = [tool("arm-none-eabi-gcc"), *STRICT, *CORTEX_M4, "-c", "controller.c"]
    subprocess.run(arm, cwd=tmp_path, check=True)
    needed = subprocess.check_output(["arm-none-eabi-nm", "-u", "controller.o"], cwd=tmp_path)
    assert set(needed.decode().split()) <= {"U", "expf", "floorf", "memset", "memcpy"}


def test_the_self_test_notices_a_changed_controller(tool, tmp_path):
    poise.export_controller(paper(), "c", tmp_path)
    source = tmp_path / "controller.c"
    source.write_text(source.read_text().replace("readings[0]", "readings[1]"))
    subprocess.run([tool("cc"), source, tmp_path / "selftest/main.c", "-lm"], cwd=tmp_path)
    assert subprocess.run([tmp_path / "a.out"]).returncode > 0


@pytest.mark.parametrize("law", LAWS)
def test_the_model_is_valid_and_passes_its_own_vectors(law, tmp_path):
    export = InOnnx(law(), tmp_path)
    onnx.checker.check_model(tmp_path / "controller.onnx", full_check=True)
    table = pd.read_csv(tmp_path / "vectors-onnx.csv")
    kinds = "reading", "target", "command", "tolerance"
    parts = [table.filter(regex=f"^{kind} ").to_numpy() for kind in kinds]
    for readings, targets, expected, tolerances, status in zip(*parts, table.status, strict=True):
        got, commands = export.act(readings, targets)
        assert got == status
        assert (abs(commands - expected) <= tolerances).all()
        export.applied(expected)
    assert {0, 1} <= set(table.status)
    if law.__name__ != "codebook":  # whose values are equal on purpose
        assert np.mean(parts[3] < 1e-3 * np.ptp(parts[2], axis=0).clip(20)) > 0.9
