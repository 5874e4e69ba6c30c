"""Times the start, and so runs while no other test or compiler does."""

import resource

from tests.repl.driver import ReplTest


class StartTest(ReplTest):
    def test_it_starts_silently_and_soon(self):
        # In processor time, which other programs disturb less, and at its best of three.
        def seconds():
            before = resource.getrusage(resource.RUSAGE_CHILDREN)
            done = self.run_repl("1 + 1")
            after = resource.getrusage(resource.RUSAGE_CHILDREN)
            self.assertEqual((done.stdout, done.stderr, done.returncode), ("(int) 2\n", "", 0))
            return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime

        self.assertTrue(any(seconds() < 3 for _ in range(3)))
