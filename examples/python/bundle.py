"""Brings work back from a sandbox that has no repository on the daemon's host to save to."""

from paddock_sandbox import Paddock

paddock = Paddock()
box = paddock.create(setup=["git init"])
box.files.write("answer.txt", "42\n")

branch = box.remove().branch
with open("work.bundle", "wb") as file:
    file.writelines(paddock.remains.bundle(box.id))
paddock.remains.remove(box.id)
print(f"git fetch work.bundle {branch}")
