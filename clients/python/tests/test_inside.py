import os
from concurrent.futures import ThreadPoolExecutor
from os import environ as env
from pathlib import Path

from paddock_sandbox import Paddock
from rig import Case, direct, paddock


def setUpModule():
    global box
    box = paddock.create()


def tearDownModule():
    box.remove(discard=True)


class Inside(Case):
    def test_commands(self):
        result = box.exec("cat; echo $WORD $PWD >&2; exit 3", stdin="é", env={"WORD": "in"}, workdir="/tmp")
        self.assertEqual((result.exit_code, result.stdout, result.stderr), (3, "é", "in /tmp\n"))
        self.assertEqual(box.exec(["echo", "$HOME; *"]).stdout, "$HOME; *\n")
        self.assertEqual(box.exec([Path("/bin/pwd")], workdir=Path("/tmp")).stdout, "/tmp\n")
        with self.fails("invalid", "stdin.*bytes"):
            box.exec("cat", stdin=b"")
        self.assertEqual(box.exec(("cat",), stdin="AP8=", encoding="base64").stdout, "AP8=")
        self.assertEqual(box.exec(["no-such-program"]).exit_code, 127)
        self.assertTrue(box.exec("sleep 600", timeout_seconds=0.05).timed_out)

    def test_threads_share_a_client(self):
        script = "touch thread-{0}; until [ -e thread-0 -a -e thread-1 ]; do sleep 0.01; done; echo {0}"
        with ThreadPoolExecutor(2) as pool:
            self.assertEqual(list(pool.map(lambda n: box.exec(script.format(n), timeout_seconds=60).stdout, [0, 1])), ["0\n", "1\n"])

    def test_a_stream_gives_output_as_it_comes_and_all_of_it(self):
        events = []
        for event in box.stream("echo 'data: 1' >&2; until [ -e go ]; do sleep 0.01; done; yes é | head -n 500000; exit 3"):
            events.append(event)
            if event.stderr:
                box.files.write("go", "")
        self.assertTrue(events[0].process.running)
        self.assertEqual("".join(event.stderr or "" for event in events), "data: 1\n")
        self.assertTrue("".join(event.stdout or "" for event in events) == "é\n" * 500000)
        self.assertEqual(events[-1].exit.exit_code, 3)
        with self.fails("command_not_found"):
            list(box.stream(["no-such-program"]))

    def test_leaving_a_stream_kills_the_command(self):
        for through in box, Paddock(home=env["TEST_HOME"]).get(box.id):
            for event in through.stream("sleep 600"):
                break
            (process,) = [process for process in box.processes() if process.id == event.process.id]
            self.assertFalse(process.wait(timeout_seconds=60).process.running)

    def test_background_processes(self):
        trapping = box.spawn("trap 'echo bye; exit 7' TERM; touch trapped; sleep 600 & wait")
        box.exec("until [ -e trapped ]; do sleep 0.01; done")
        with self.assertRaises(TimeoutError):
            trapping.wait(timeout_seconds=0.05)
        trapping.signal("TERM")
        self.assertEqual((trapping.wait().stdout, trapping.info.exit_code), ("bye\n", 7))
        self.assertEqual(trapping.logs(encoding="base64").stdout, "YnllCg==")
        sleeping = box.spawn(["sleep", "600"], terminal={"cols": 80, "rows": 24})
        sleeping.kill()
        self.assertTrue(sleeping.wait().process.killed)

    def test_files(self):
        name, content = "a b+c&d=e?f#g%2F\né", os.urandom(300_000)
        self.assertEqual(box.files.write(f"dir/{name}", content, mode=0o750).size_bytes, len(content))
        self.assertEqual(box.exec(["ls", "dir"]).stdout, name + "\n")
        self.assertTrue(box.files.read(f"dir/{name}") == content)
        self.assertEqual(box.files.stat(f"dir/{name}").mode, 0o750)
        box.files.write("dir/empty", "")
        box.files.mkdir("dir/sub/deep")
        with self.fails("conflict"):
            box.files.move(f"dir/{name}", "dir/empty")
        self.assertEqual(box.files.read_text("dir/empty"), "")
        self.assertEqual([file.name for file in box.files.list("dir", page_size=2)], [name, "empty", "sub"])
        box.files.move(f"dir/{name}", "dir/empty", overwrite=True)

        wary = Paddock(max_bytes=100_000).get(box.id)
        with self.fails("too_large", "max_bytes"):
            wary.files.read("dir/empty")
        self.assertTrue(b"".join(wary.files.stream("dir/empty")) == content)

        with self.fails("conflict"):
            box.files.remove("dir")
        box.files.remove("dir", recursive=True)
        with self.fails("not_found"):
            box.files.read("dir/empty")

    def test_a_write_that_is_refused_before_its_end_says_why(self):
        for client in direct, Paddock(home=env["TEST_HOME"]):
            with self.fails("refused"):
                client.get(box.id).files.write("/etc/large", bytes(16 << 20))

    def test_previews(self):
        link = box.previews.create(8080, expires_in_seconds=60)
        self.assertTrue(link.url.endswith(f"?paddock_token={link.token}"))
        box.previews.create(9090, public=True)
        box.previews.revoke(link.id)
        self.assertEqual([(other.port, other.public, other.expires_at) for other in box.previews.list()], [(9090, True, None)])
        box.previews.revoke(9090)
        self.assertEqual(box.previews.list(), [])

    def test_egress(self):
        box.exec("echo >/dev/tcp/denied.test/80")
        self.assertEqual(box.egress.get().blocked[0].host, "denied.test")
        self.assertFalse(box.egress.log().decisions[0].allowed)
        self.assertEqual(box.egress.allow("a.test", "b.test").allow, ["a.test", "b.test"])
        self.assertEqual(box.egress.revoke("a.test").allow, ["b.test"])
        with self.fails("invalid"):
            box.egress.allow("not a rule")
