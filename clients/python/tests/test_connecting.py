import os
import traceback
from os import environ as env
from unittest import mock

from paddock_sandbox import Paddock
from rig import Case, cheap, paddock


def made_with(**variables):
    with mock.patch.dict(env, variables):
        return Paddock()


class Connecting(Case):
    def test_the_socket_serves_its_own_user_and_gets_no_key_from_the_environment(self):
        with made_with(PADDOCK_URL="", PADDOCK_HOME=env["TEST_HOME"]).create(**cheap) as box:
            self.assertEqual(box.info.project, "local")
            self.assertEqual(len(list(Paddock(home=env["TEST_HOME"]).list(project="local"))), 1)
            with self.fails("not_found"):
                paddock.get(box.id)

    def test_another_users_socket_is_refused(self):
        with mock.patch("os.geteuid", return_value=54321), self.fails("refused", "belongs to user"):
            Paddock(home=env["TEST_HOME"]).templates.list()

    def test_with_no_daemon_the_error_says_where_it_looked_and_how_to_start_one(self):
        home = env["HOME"]
        for variables, directory in [
            ({"XDG_STATE_HOME": "relative"}, f"{home}/.local/state/paddock"),
            ({"XDG_STATE_HOME": home}, f"{home}/paddock"),
            ({"XDG_STATE_HOME": home, "PADDOCK_HOME": "here"}, f"{os.getcwd()}/here"),
        ]:
            with self.fails("unreachable", "paddock daemon start") as caught:
                made_with(PADDOCK_URL="", **variables).get("box")
            self.assertIn(f"{directory}/paddock.sock", str(caught.exception))
        with self.fails("unreachable", "--listen"):
            Paddock(url=env["TEST_DEAF_URL"]).get("box")

    def test_tls_trusts_only_what_it_is_told_to(self):
        with self.fails("unreachable", "PADDOCK_CA_FILE"):
            Paddock(url=env["TEST_TLS_URL"]).templates.list()
        secure = made_with(PADDOCK_URL=env["TEST_TLS_URL"], PADDOCK_CA_FILE=env["TEST_CA_FILE"])
        self.assertEqual(secure.templates.list()[0].name, "base")
        for file in "absent.pem", f"{env['TEST_REPO']}/a.txt", os.devnull:
            with self.fails("invalid", "PEM"):
                Paddock(url=env["TEST_TLS_URL"], ca_file=file)

    def test_a_key_may_come_from_a_file_and_is_never_shown(self):
        tidied = made_with(PADDOCK_URL=f" {env['PADDOCK_URL']}/\r", PADDOCK_KEY=f"\ufeff{env['PADDOCK_KEY']}\r\n")
        self.assertEqual(tidied.templates.list()[0].name, "base")
        with self.fails("unauthenticated"):
            Paddock(key="pdk_wrong").get("box")
        urls = ["localhost:7420", "https://pdk_1@localhost", "http://localhost?key=pdk_1", "http://localhost:pdk_1"]
        for config in [{"key": "pdk_1\nHeader: 2"}, *({"url": url} for url in urls)]:
            with self.fails("invalid") as caught:
                Paddock(**config)
            self.assertNotIn("pdk_1", "".join(traceback.format_exception(caught.exception)))

    def test_a_setting_that_is_wrong_is_refused_by_name(self):
        with self.fails("invalid", "retries"):
            Paddock(retries=-1)
        with self.fails("invalid", "both"):
            Paddock(url=env["PADDOCK_URL"], home=env["TEST_HOME"])
