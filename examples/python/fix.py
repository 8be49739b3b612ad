"""Mends a failing test in a copy of the repository that it is run in, and saves the fix to a branch there."""

import os

from paddock_sandbox import Paddock

paddock = Paddock()
with paddock.create(repo=os.getcwd(), name="fix") as box:
    if box.exec(["sh", "test.sh"]).exit_code != 0:
        source = box.files.read_text("add.sh")
        box.files.write("add.sh", source.replace("$1 - $2", "$1 + $2"))
    for event in box.stream(["sh", "test.sh"]):
        print(event.stdout or event.stderr or "", end="")
        if event.exit:
            print("the test exits with", event.exit.exit_code)
    print(box.diff())
    print("saved to", box.save().branch)
