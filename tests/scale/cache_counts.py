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
            row, = model(*words, "--warm-up", 1, "allreduce:5k")
            self.assertGreaterEqual(row["across"], row["least"])

    def test_bad_words_are_refused(self):
        for words in [("--machine", "2x2"), ("--machine", "4x4x4x8"), ("--ranks", 129),
                      ("--line-ns", "1,2,3"), ("allreduce:12",), ("nothing",)]:
            outcome = jobs.run(MODEL, *words)
            self.assertEqual(outcome.returncode, 1, words)
            self.assertIn("cache_model: ", outcome.stderr)


class Collectives(unittest.TestCase):
    """Each limit holds, and is broken by one flat group in which ranks read each other directly."""

    SMALL = ("--warm-up", 4, "barrier", "allreduce:8", "reduce:8")

    def test_small_ones_cross_sockets_seldom_and_share_the_reading(self):
        barrier, allreduce, reduce = model(*self.SMALL)
        self.assertLessEqual(barrier["across"], 32)
        self.assertLessEqual(allreduce["across"], 32)
        self.assertLessEqual(reduce["flags"], 24)

    def test_a_flat_group_misses_that(self):
        barrier, allreduce, reduce = model(*self.SMALL, coll_sm_radix=1024)
        self.assertGreater(barrier["across"], 32)
        self.assertGreater(allreduce["across"], 32)
        self.assertGreater(reduce["flags"], 24)

    def test_large_data_crosses_sockets_about_once(self):
        for row in model("--warm-up", 1, "allreduce:1m", "bcast:1m"):
            self.assertTrue(row["least"] <= row["across"] <= 1.5 * row["least"], row)

    def test_a_flat_group_misses_that_too(self):
        for row in model("--warm-up", 1, "allreduce:64k", "bcast:64k", coll_sm_radix=1024):
            self.assertGreater(row["across"], 1.5 * row["least"])


class Halo(unittest.TestCase):
    # Going once round all the rings of 128 ranks takes too long, and a line's first touch is
    # free. So that job may count too little, and a smaller one, whose rings go round, makes sure.
    JOBS = [("--warm-up", 66), ("--machine", "3x1x3x3")]

    def test_a_message_moves_its_line_twice(self):
        for words in self.JOBS:
            row, = model(*words, "halo:8")
            self.assertLess(row["transfers"], 2.05, words)

    def test_the_shared_ring_alone_misses_that(self):
        row, = model("--machine", "3x1x3x3", "--warm-up", 180, "halo:8", btl_sm_private_rings=0)
        self.assertGreater(row["transfers"], 2.5)


if __name__ == "__main__":
    unittest.main()
