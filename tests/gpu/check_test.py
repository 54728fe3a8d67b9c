"""The `run` of scripts/gpu-check. Pack both of its folders first."""

import os
import re
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
REAL, SIMULATED = ROOT / "build/gpu-check", ROOT / "build/gpu-check-simulated"
sys.path.insert(0, str(ROOT / "bench/gpu/check"))

from job_rows import compare_results  # noqa: E402
from machine import Failure, Outcome  # noqa: E402
from start_rows import DRIVER_DEVICE, KERNEL_DRIVER, judge_tests  # noqa: E402

# It says its version, and has none of the functions that the runtime needs.
BROKEN_DRIVER = "int cuDriverGetVersion(int* version) { *version = 12040; return 0; }"


class RunTest(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def run_check(self, pack, *arguments, **variables):
        command = [sys.executable, "-B", pack / "run", "--logs", self.folder, *arguments]
        done = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)
        rows = dict(re.findall(r"^(\S+) +(\w+) +[\d.]+ s", done.stdout, re.MULTILINE))
        return done.returncode, rows, done.stdout

    def test_takes_the_libraries_of_pips_packages_first(self):
        libraries = re.findall(r"^ +(/\S+)$", self.run_check(REAL, "machine")[2], re.MULTILINE)
        links = []
        for library in map(Path, libraries):
            part = {"libcudnn": "cudnn", "libnccl": "nccl"}.get(library.name.split(".")[0], "cu13")
            links.append(self.folder / "nvidia" / part / "lib" / library.name)
            links[-1].parent.mkdir(parents=True, exist_ok=True)
            links[-1].symlink_to(library)
        status, _, text = self.run_check(REAL, "machine", PYTHONPATH=str(self.folder))
        self.assertIn(status, (0, 77))
        self.assertEqual(len(links), 4)
        for link in links:
            self.assertIn(str(link), text)

    def test_a_driver_that_does_not_start_is_a_failure(self):
        compiler = ["cc", "-shared", "-x", "c", "-o", self.folder / "libcuda.so.1", "-"]
        subprocess.run(compiler, input=BROKEN_DRIVER, text=True, check=True)
        broken = {"LD_LIBRARY_PATH": str(self.folder)}
        self.assertEqual(self.run_check(REAL, **broken)[:2], (1, {"machine": "FAILED"}))
        gpu_test = ROOT / "build/release/tests/gpu/gpu_test"
        done = subprocess.run(gpu_test, env=os.environ | broken, capture_output=True)
        self.assertEqual(done.returncode, 1)
        self.assertEqual(self.run_check(SIMULATED, STOKER_SIM_DEVICES="0")[0], 1)

    @unittest.skipIf(KERNEL_DRIVER.exists() or DRIVER_DEVICE.exists(), "There is a driver.")
    def test_no_driver_is_no_failure(self):
        found = self.run_check(SIMULATED, STOKER_SIM_DEVICES="-1")
        self.assertEqual(found[:2], (77, {"machine": "skipped"}))

    def test_runs_the_picked_rows_and_goes_on_after_a_failure(self):
        one_test = "tests.PinnedArena.NeverOverlapsAndJoinsWhatIsFreed"
        picked = ["train", "*.GpuLayersTest", one_test, "tests.No.Such", "--skip", "*.cnn"]
        # Such a device has no room for cuBLAS.
        status, rows, text = self.run_check(SIMULATED, *picked, STOKER_SIM_MIB="1")
        failed = ["train.mlp", "train.resume", "tests.GpuLayersTest", "tests.No.Such"]
        passed = {"machine": "passed", one_test: "passed"}
        self.assertEqual((status, rows), (1, dict.fromkeys(failed, "FAILED") | passed))
        self.assertIn("out of memory", text)
        self.assertEqual(text.count("(simulated)"), len(rows))
        self.assertEqual((self.folder / "table.txt").read_text(), text)
        self.assertEqual(self.run_check(SIMULATED, "nccl.nothing")[0], 2)

    def test_ends_in_time_and_says_how_to_go_on(self):
        # The simulation needs over a minute for the CNN.
        status, rows, text = self.run_check(SIMULATED, "train.cnn", "nccl.gpus", "--minutes=0.15")
        self.assertEqual((status, rows), (3, {"machine": "passed", "train.cnn": "cut"}))
        self.assertTrue(text.endswith("run train.cnn nccl.gpus\n"), text)


class VerdictTest(unittest.TestCase):
    def test_names_the_test_that_crashed_or_hung(self):
        out = "[ RUN      ] A.One\n[       OK ] A.One (1 ms)\n[ RUN      ] A.Two\n"
        for status in (-11, None):
            with self.assertRaisesRegex(Failure, r"1 passed, 0 failed.*\nA\.Two did not end"):
                judge_tests(Outcome(status, out, ""))

    def test_a_run_that_differs_or_learns_nothing_fails(self):
        good = {"samples": 9, "eval_accuracy": 0.85, "eval_loss": 0.41}
        compare_results(good | {"eval_accuracy": 0.845}, good, "")
        for change in ({"samples": 8}, {"eval_accuracy": 0.83}, {"eval_loss": 0.44}):
            self.assertRaises(Failure, compare_results, good | change, good, "")
        blind = good | {"eval_accuracy": 0.1}
        self.assertRaises(Failure, compare_results, blind, blind, "")


if __name__ == "__main__":
    unittest.main()
