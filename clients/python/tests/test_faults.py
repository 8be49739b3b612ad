import pickle
from os import environ as env
from unittest import mock

from paddock_sandbox import Paddock
from rig import Case, cheap, faulty, paddock, spoilt


class Faults(Case):
    def test_a_call_that_had_no_room_is_repeated_a_bounded_number_of_times(self):
        with faulty("full", 3).create(**cheap) as box:
            self.assertEqual(spoilt(box.id, "full").exec("echo ran").stdout, "ran\n")
        with self.fails("full", "^attempt 4$"):
            faulty("full", 9).create(**cheap)
        with self.fails("full", "^attempt 1$"):
            faulty("full", 9, retries=0).create(**cheap)
        with self.fails("full", "^attempt 1$") as caught:
            faulty("late", 9).create(**cheap)
        self.assertEqual(caught.exception.retry_after_seconds, 61)

    def test_a_real_quota_is_waited_for(self):
        small = Paddock(key=env["TEST_SMALL_KEY"])
        first = small.create(**cheap)
        with mock.patch("time.sleep", side_effect=lambda _: first.remove()) as sleep, small.create(**cheap):
            sleep.assert_called_once()
            self.assertTrue(5 <= sleep.call_args.args[0] <= 6.25)
            with self.fails("quota_exceeded") as caught:
                Paddock(key=env["TEST_SMALL_KEY"], retries=0).create(**cheap)
        error = pickle.loads(pickle.dumps(caught.exception))  # as from a pool of processes
        self.assertEqual((error.code, error.status, error.retry_after_seconds), ("quota_exceeded", 429, 5))

    def test_when_an_answer_is_lost_a_create_makes_one_sandbox_and_a_command_runs_once(self):
        metadata = {"test": "lost"}
        with faulty("lost", 2).create(**cheap, metadata=metadata) as box:
            self.assertEqual(len(list(paddock.list(metadata=metadata))), 1)
            with self.fails("unavailable"):
                spoilt(box.id, "lost").exec("echo ran >>count")
            self.assertEqual(spoilt(box.id, "lost").files.read_text("count"), "ran\n")

    def test_an_answer_that_is_not_the_daemons_is_an_error_and_no_redirect_is_followed(self):
        for fault, message in ("redirect", "307.*redirect"), ("page", "Sign in"), ("gateway", "502"):
            with self.fails("internal", message):
                faulty(fault, 1).create(**cheap)
        self.assertEqual(faulty("newer", 1).templates.list()[0].name, "base")

    def test_what_stops_early_is_never_taken_for_the_whole(self):
        with paddock.create(**cheap) as box:
            for fault in "short", "cut", "silent":
                with self.fails("disconnected"):
                    spoilt(box.id, fault).files.read("file")
            with self.fails("disconnected"):
                list(spoilt(box.id, "unfinished").stream("true"))
            with self.fails("not_running"):
                list(spoilt(box.id, "failed").stream("true"))
