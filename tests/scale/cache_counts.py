"""The cache lines that the library moves on a host of 128 cores, by the cache model."""

import unittest

import jobs

MODEL = jobs.PROGRAMS / "cache_model"


def model(*words, **parameters):
    """Run the model, and return its rows, each as a dict from a column's name to its number."""
    outcome = jobs.run(MODEL, *words,
                       env={f"SLUICE_{name}": str(value) for name, value in parameters.items()})
    if outcome.returncode:
        raise AssertionError(outcome.stdout + outcome.stderr)
    lines = [line.split() for line in outcome.stdout.splitlines()]
    header = next(at for at, line in enumerate(lines) if line[:1] == ["operation"])
    return [dict(zip(lines[header][1:], map(float, line[1:]))) for line in lines[header + 1:]]


class Model(unittest.TestCase):
    def test_a_line_is_counted_at_the_distance_of_the_two_ranks(self):
        times = []
        for column, machine in [("l3", "1x1x1x2"), ("numa", "1x1x2x1"), ("socket", "1x2x1x1"),
                                ("across", "2x1x1x1")]:
            row, = model("--machine", machine, "pingpong:4k")
            self.assertTrue(64 < row[column] < 70, row)
            self.assertAlmostEqual(row[column] + row["i_" + column], row["transfers"], delta=1)
            self.assertLess(row["overlap_us"], row["series_us"])
            times.append(row["series_us"])
        self.assertEqual(times, sorted(set(times)))

    def test_the_largest_machine_and_an_uneven_one(self):
        for words in [("--machine", "2x4x4x8"), ("--ranks", 67)]:
            row, = model(*words, "--warm-up", 1, "allreduce:8k")
            self.assertGreaterEqual(row["across"], row["least"])

    def test_bad_words_are_refused(self):
        for words in [("--machine", "2x2"), ("--machine", "4x4x4x8"), ("--ranks", 129),
                      ("--line-ns", "1,2,3"), ("allreduce:12",), ("nothing",)]:
            outcome = jobs.run(MODEL, *words)
            self.assertEqual(outcome.returncode, 1, words)
            self.assertIn("cache_model: ", outcome.stderr)


class Halo(unittest.TestCase):
    # Going once round all the rings of 128 ranks takes too long, and a line's first touch is
    # free. So that job may count too little, and a smaller one, whose rings go round, makes sure.
    JOBS = [("--warm-up", 80), ("--machine", "3x1x3x3")]

    def test_a_message_moves_its_line_twice(self):
        for words in self.JOBS:
            row, = model(*words, "halo:8")
            self.assertLess(row["transfers"], 2.05, words)

    def test_the_shared_ring_alone_misses_that(self):
        row, = model("--machine", "3x1x3x3", "--warm-up", 200, "halo:8", btl_sm_private_rings=0)
        self.assertGreater(row["transfers"], 2.5)


if __name__ == "__main__":
    unittest.main()
