"""internal/clientgen runs these tests, with a daemon and the variables that they read."""

import contextlib
import unittest
import uuid
from os import environ as env

from paddock_sandbox import Paddock, PaddockError

# All that it sends is held to the OpenAPI document.
paddock = Paddock()
# This one goes straight to the daemon, and so may send what is wrong.
direct = Paddock(url=env["TEST_DIRECT_URL"])
# The boundary that is quickest to start.
cheap = {"boundary": "host", "trusted": True}


def faulty(fault, times, **config):
    """Its first calls meet a fault."""
    return Paddock(url=f"{env['PADDOCK_URL']}/fault/{fault}/1-{times}/{uuid.uuid4()}/", **config)


def spoilt(id, fault):
    """Returns a sandbox whose next call meets a fault."""
    return Paddock(url=f"{env['PADDOCK_URL']}/fault/{fault}/2-2/{uuid.uuid4()}").get(id)


class Case(unittest.TestCase):
    @contextlib.contextmanager
    def fails(self, code, message="."):
        with self.assertRaisesRegex(PaddockError, message) as caught:
            yield caught
        self.assertEqual(caught.exception.code, code, caught.exception)
