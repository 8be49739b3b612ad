import os
import subprocess
from datetime import datetime, timedelta, timezone
from os import environ as env

from paddock_sandbox.types import Change
from rig import Case, cheap, direct, paddock


def git(*args, input=None):
    return subprocess.run(["git", *args], cwd=env["TEST_REPO"], input=input, stdout=subprocess.PIPE, check=True).stdout


class Sandboxes(Case):
    def test_a_sandboxs_life(self):
        with paddock.create(
            name="life", boundary="gvisor", env={"GREETING": "hi"}, memory_bytes=1 << 30, lifetime_seconds=600, on_idle="pause",
            mounts=[{"source": env["TEST_REPO"], "target": "/data"}], setup=["echo $GREETING >set-up"], template=None,
        ) as box:
            self.assertEqual((box.info.isolation, box.info.limits.memory_bytes, box.info.on_idle), ("own_kernel", 1 << 30, "pause"))
            self.assertEqual((box.info.held, box.info.allow, box.info.metadata, box.info.parent), (False, [], {}, None))
            self.assertAlmostEqual(box.info.expires_at, datetime.now(timezone.utc) + timedelta(seconds=600), delta=timedelta(minutes=2))
            self.assertEqual(box.exec("cat set-up /data/a.txt").stdout, "hi\none\n")
            self.assertEqual(paddock.get("life").id, box.id)
            self.assertGreater(box.metrics().memory_bytes, 0)
            self.assertEqual(box.extend(60).lifetime_seconds, 660)
            self.assertEqual(box.pause().state, "paused")
            self.assertEqual(box.resume().state, "running")
            paddock.get(box.id).stop()
            self.assertEqual([box.info.state, box.refresh().state, box.info.state], ["running", "stopped", "stopped"])
            with self.fails("not_running"):
                box.exec("true")
            self.assertEqual(box.start(no_hooks=True).state, "running")

    def test_forks_and_snapshots_have_its_files(self):
        with paddock.create(**cheap) as box:
            box.files.write("note", "kept")
            children = box.fork(count=2, name="child", files_only=True)
            self.assertEqual([(child.name, child.info.parent) for child in children], [("child-1", box.id), ("child-2", box.id)])
            self.assertEqual(box.snapshot("ready", files_only=True).kind, "snapshot")
        for copy in *children, paddock.create(**cheap, template="ready"):
            self.assertEqual(copy.files.read_text("note"), "kept")
            self.assertIsNone(copy.remove(discard=True).remains)
        paddock.templates.remove("ready")
        self.assertEqual([template.name for template in paddock.templates.list()], ["base"])

    def test_a_list_goes_through_its_pages(self):
        metadata = {"te&am": "a=b, c+d é", "test": "pages"}
        with (
            paddock.create(**cheap, metadata=metadata) as first,
            paddock.create(**cheap, metadata={"test": "pages"}) as other,
            paddock.create(**cheap, metadata=metadata) as last,
        ):
            self.assertEqual([box.id for box in paddock.list(metadata=metadata, page_size=1)], [first.id, last.id])
            other.stop()
            self.assertEqual([box.id for box in paddock.list(state="stopped")], [other.id])

    def test_an_idempotency_key_returns_the_same_sandbox(self):
        with paddock.create(**cheap, idempotency_key="job 7") as box, paddock.create(**cheap, idempotency_key="job 7") as again:
            self.assertEqual(again.id, box.id)
            with self.fails("invalid"):
                paddock.create(**cheap, name="other", idempotency_key="job 7")
        with self.fails("invalid", "idempotency_key"):
            paddock.create(idempotency_key="a\r\nb: c")

    def test_work_comes_back_also_when_the_block_raises(self):
        with self.assertRaises(KeyboardInterrupt), paddock.create(**cheap, name="work", repo=env["TEST_REPO"]) as box:
            self.assertEqual(box.diff(), "")
            box.exec(r"git mv a.txt b.txt; printf '\0\377' >binary; printf 'caf\351\n' >latin; echo ignored >out.log")
            self.assertEqual(box.changes().files[0], Change(kind="renamed", from_="a.txt", path="b.txt"))
            self.assertIn("+caf\ufffd", box.diff())
            saved = box.save()
            git("apply", "--cached", input=box.patch())
            self.assertEqual(git("write-tree"), git("rev-parse", saved.branch + "^{tree}"))
            box.files.write("late", "after the save")
            raise KeyboardInterrupt
        with self.fails("not_found"):
            paddock.get("work")
        self.assertEqual(git("show", "paddock/work:late"), b"after the save")
        self.assertIn("work", [remains.name for remains in paddock.remains.list()])
        self.assertIn(b"out.log", b"".join(paddock.remains.archive("work")))
        with self.fails("not_found", "no bundle"):
            list(paddock.remains.bundle("work"))
        paddock.remains.remove("work")
        with self.fails("not_found"):
            list(paddock.remains.archive("work"))

    def test_a_clean_up_that_cannot_save_says_so_and_keeps_the_sandbox(self):
        with self.fails("unsaved"), paddock.create(**cheap, repo=env["TEST_REPO"]) as box:
            box.files.write("new", "work")
            os.rename(env["TEST_REPO"], env["TEST_REPO"] + ".away")
            self.addCleanup(os.rename, env["TEST_REPO"] + ".away", env["TEST_REPO"])
        box.remove(discard=True)

    def test_an_id_stays_one_segment(self):
        with paddock.create(**cheap) as box:
            for id in "", ".", "..", f"{box.id}/metrics", f"{box.id}?", f"{box.id}#", f"x/../{box.id}", "%", "é \n":
                with self.fails("not_found") as caught:
                    paddock.get(id)
                self.assertNotIn("no route", str(caught.exception))
        with self.fails("invalid", "surrogate"):
            paddock.get("\ud800")

    def test_an_option_that_is_wrong_is_refused_by_name(self):
        with self.fails("invalid") as caught:
            direct.create(ttl=5)
        self.assertEqual((caught.exception.status, caught.exception.field), (422, "ttl"))
        with direct.create(**cheap) as box:
            for wrong in "5", float("nan"), timedelta(seconds=5):
                with self.fails("invalid") as caught:
                    box.exec("true", timeout_seconds=wrong)
                self.assertEqual(caught.exception.field, "timeout_seconds")
            with self.fails("invalid", "content"):
                box.files.write("file", 5)
