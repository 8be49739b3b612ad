#!/bin/sh
# make test-cgroup2 runs this as root in a microVM, whose kernel has only cgroup v2. /suite has what was built on the host.
# The arguments go to the tests.
set -eu

cp -r /suite /tmp/suite
cd /tmp/suite

# As a service manager does for a unit with Delegate=yes: a group with the controllers, and one process in it.
group=/sys/fs/cgroup/suite
echo +cpu +memory +pids >/sys/fs/cgroup/cgroup.subtree_control
mkdir $group
echo $$ >$group/cgroup.procs

# With CI set, what is missing fails a test instead of skipping it.
export CI=true PADDOCK_TEST_PROBE="$PWD/probe" PATH="$PATH:/usr/sbin:/sbin"
exec ./oci.test -cgroup2 -test.v -test.parallel=1 -test.timeout=1h -test.run='^Test(Cgroup2.*|GVisor|Runc|Crun)$/^parallel$/^(memory|process|cpu|disk)_limit$' "$@"
