"""What the machine has, and the rows that run gpu_test."""

import re
import shutil
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from machine import Failure, Machine, Outcome, Result, Rows, Skip, Words, require

KERNEL_DRIVER = Path("/proc/driver/nvidia/version")
DRIVER_DEVICE = Path("/dev/nvidiactl")


def describe_machine(machine: Machine) -> Result:
    """Shows that every program starts, even without a GPU, where it then raises Skip."""
    doctor = machine.run(machine.program("stoker", "doctor"), 120).checked().out
    lines = doctor.splitlines()
    if KERNEL_DRIVER.exists():
        lines.append(KERNEL_DRIVER.read_text().splitlines()[0])
    loaded = machine.run([*(machine.prefix or [machine.loader]), "--list", machine.module], 60)
    lines += re.findall(r"=> (\S*/lib(?:cudart|cublas|cudnn|nccl)\.so\S*)", loaded.out)
    text = "\n".join(lines)
    require(re.search(r"^CUDA runtime ", doctor, re.MULTILINE), text)
    for program in (("gpu_test", "--gtest_list_tests"), ("gpu_check", "--help")):
        machine.run(machine.program(*program), 60, {"LD_BIND_NOW": "1"}).checked()

    machine.simulated = "Simulated GPU" in doctor
    if re.search(r"^cuda:0 ", doctor, re.MULTILINE):
        return Result(text)
    has_library = re.search(r"^CUDA driver +\d", doctor, re.MULTILINE)
    if has_library or KERNEL_DRIVER.exists() or DRIVER_DEVICE.exists():
        raise Failure(f"There is an NVIDIA driver, but it gives no GPU.\n{text}")
    raise Skip(f"There is no NVIDIA driver.\n{text}")


def judge_tests(outcome: Outcome) -> Result:
    def names(mark: str) -> list[str]:
        # The lines of the summary have no time.
        return re.findall(rf"^\[ +{mark} +\] ([^\s,]+).*\(\d+ ms\)$", outcome.out, re.MULTILINE)

    passed, failed, skipped = names("OK"), names("FAILED"), names("SKIPPED")
    counts = f"{len(passed)} passed, {len(failed)} failed, {len(skipped)} skipped"
    if outcome.status != 0:
        started = re.findall(r"^\[ RUN +\] (\S+)", outcome.out, re.MULTILINE)
        unfinished = [name for name in started if name not in passed + failed + skipped]
        first = re.search(r"^\S+: Failure\n(?:[^\[].*\n){0,6}", outcome.out, re.MULTILINE)
        lines = [counts, *failed, *(f"{name} did not end" for name in unfinished)]
        raise Failure("\n".join([*lines, first[0].strip() if first else outcome.explain()]))
    require(passed or skipped, "No test has that name.")
    if not passed:
        raise Skip(f"{counts}; they need more GPUs")
    return Result(counts)


def gpu_test(machine: Machine, pattern: str) -> Words:
    return machine.program("gpu_test", "--gtest_color=no", f"--gtest_filter={pattern}")


def run_tests(pattern: str, machine: Machine) -> Result:
    return judge_tests(machine.run(gpu_test(machine, pattern), 120))


def sanitize(tool: str, pattern: str, machine: Machine) -> Result:
    sanitizer = shutil.which("compute-sanitizer") or shutil.which(
        "/usr/local/cuda/bin/compute-sanitizer"
    )
    if sanitizer is None or machine.simulated:
        raise Skip("It needs compute-sanitizer and a real GPU.")
    # The libraries make calls that fail on purpose.
    options = ["--tool", tool, "--error-exitcode", "1", "--report-api-errors", "no"]
    outcome = machine.run([sanitizer, *options, *gpu_test(machine, pattern)], 90)
    if "Device not supported" in outcome.out + outcome.err:
        raise Skip("compute-sanitizer does not support this device.")
    findings = re.findall(r"^========= (?!COMPUTE-SANITIZER).+", outcome.out, re.MULTILINE)
    try:
        return judge_tests(outcome)
    except Failure as failure:
        raise Failure("\n".join([str(failure), *findings[:6]])) from None


def suite_rows(machine: Machine, picked: Sequence[str]) -> Rows:
    """Each suite has its own process, since a device fault fails all later calls in one."""
    listing = machine.run(machine.program("gpu_test", "--gtest_list_tests"), 60).checked().out
    suites = re.findall(r"^(\S+)\.$", listing, re.MULTILINE)
    require(suites, "gpu_test lists no test.")
    rows: Rows = {f"tests.{suite}": partial(run_tests, f"{suite}.*") for suite in suites}
    for name in picked:
        if name.startswith("tests.") and name.count(".") == 2:
            rows[name] = partial(run_tests, name.removeprefix("tests."))
    return rows


SANITIZER_ROWS: Rows = {
    "sanitizer.memcheck": partial(sanitize, "memcheck", "GpuElementsTest.*:GpuLayersTest.*"),
    # These have the kernels that use shared memory.
    "sanitizer.racecheck": partial(
        sanitize, "racecheck", "*.SumsOverAnyAxes:*.NormalisesRows:*.TakesSoftmaxes"
    ),
}
