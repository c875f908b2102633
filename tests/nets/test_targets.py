"""The kernels' other vector shapes, as far as this processor can run them."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

RERUN = """
import sys, pytest
from unittest import mock
from numba.core.registry import cpu_target

cpu_target.target_context  # Numba must settle on the real features before they are disguised
with mock.patch("numba.core.codegen.get_host_cpu_features", return_value=sys.argv[1]):
    from poise.nets.target import LANES
assert LANES == int(sys.argv[2]), LANES
sys.exit(pytest.main(["-q", "--noconftest", "-p", "no:cacheprovider", sys.argv[3]]))
"""


@pytest.mark.parametrize(
    ("settings", "claimed", "lanes"),
    [
        # The baseline processor has 128-bit registers, like NEON.
        ({"NUMBA_CPU_NAME": "generic"}, "+avx", 4),
        # The shape for AVX-512, which LLVM splits over the registers that there really are.
        ({}, "+avx,+avx512f", 16),
    ],
)
def test_other_vector_widths(settings, claimed, lanes):
    plain = {key: value for key, value in os.environ.items() if not key.startswith("NUMBA_CPU")}
    tests = Path(__file__).with_name("test_passes.py")
    command = [sys.executable, "-c", RERUN, claimed, str(lanes), tests]
    result = subprocess.run(command, env=plain | settings, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
