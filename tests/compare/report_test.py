"""The arithmetic and the output of scripts/compare, on made-up runs."""

import sys
import unittest
from pathlib import Path
from xml.etree import ElementTree

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "bench" / "compare"))

import report  # noqa: E402
from programs import Benchmark, profile_figures  # noqa: E402
from workloads import Reading, Rival, Workload  # noqa: E402

OURS, SLOW, FAST, ABSENT, FLOOR = (Reading(Benchmark("", ""), key) for key in "abcde")
RUNS = {OURS: [9000, 1, 60], SLOW: [10, 10, 500], FAST: [20, 30, 40], FLOOR: [600]}
RIVALS = [
    Rival("a <peer>", [SLOW, FAST]),
    Rival("not installed", [ABSENT]),
    Rival("floor", [FLOOR], is_peer=False),
]
RATE = Workload("", "Rate", "1/s", OURS, RIVALS)
TIME = Workload("", "Time", "ms", OURS, RIVALS, lower_is_better=True)


class ReportTest(unittest.TestCase):
    def test_a_rival_counts_with_its_best_median(self):
        self.assertEqual([one.ratio for one in report.compare(RATE, RUNS)], [2, 0.1])
        self.assertEqual([one.ratio for one in report.compare(TIME, RUNS)], [1 / 6, 10])

    def test_the_table_has_medians_ranges_and_ratios(self):
        self.assertIn(
            "| Rate, 1/s | 60.0 (1.00 to 9,000) | a <peer> | 30.0 (20.0 to 40.0) | **2.00** |",
            report.table([RATE], RUNS),
        )

    def test_the_chart_shows_the_best_peer_even_if_it_wins(self):
        texts = list(ElementTree.fromstring(report.chart([RATE, TIME], RUNS)).itertext())
        self.assertIn("2.0 × a <peer>", texts)
        self.assertIn("0.17 × a <peer>", texts)

    def test_a_profile_counts_the_opening_and_can_leave_the_servers_aside(self):
        profile = {"samples": 600, "elapsed_s": 3, "cores": 2, "open_s": 0.5, "first_batch_s": 0.25}
        figures = profile_figures(profile | {"KiB": 2048}, servers_cpu_s=2)
        self.assertEqual(figures["samples/s"], 200)
        self.assertEqual(figures["samples/s, servers aside"], 300)
        self.assertEqual(figures["ms to the first batch"], 750)
        self.assertEqual(figures["MiB"], 2)


if __name__ == "__main__":
    unittest.main()
