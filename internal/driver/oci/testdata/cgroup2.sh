#!/bin/sh
# make test-cgroup2 runs this as root in a microVM, whose kernel has only cgroup v2. /suite has what was built on the host.
# The arguments go to the tests.
set -eu

cp -r /suite /tmp/suite
cd /tmp/suite
echo +cpu +memory +pids >/sys/fs/cgroup/cgroup.subtree_control

# With CI set, what is missing fails a test instead of skipping it.
export CI=true PADDOCK_TEST_PROBE="$PWD/probe" PATH="$PATH:/usr/sbin:/sbin"

# run_as USER DRIVERS CASES does what a service manager does for a unit with Delegate=yes: it gives one process a group of its own.
run_as() (
	user=$1 tests="^Test(Cgroup2.*|$2)\$/^parallel\$/^($3)_limit\$" group=/sys/fs/cgroup/suite-$1
	shift 3
	echo "== As $user"
	mkdir "$group"
	chown "$user" "$group" "$group/cgroup.procs" "$group/cgroup.subtree_control"
	echo 0 >"$group/cgroup.procs"
	HOME=$(getent passwd "$user" | cut -d: -f6) exec setpriv --reuid "$user" --regid "$user" --clear-groups \
		./oci.test -cgroup2 -patience=15m -test.v -test.parallel=1 -test.timeout=1h -test.run="$tests" "$@"
)

run_as root 'GVisor|Runc|Crun' 'memory|process|cpu|disk' "$@"
run_as user 'Runc|Crun' 'memory|cpu' "$@"
