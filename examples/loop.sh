#!/bin/sh
# Creates 25 sandboxes, runs a command in each and deletes them, with curl and a key.
#
#   paddockd --listen 127.0.0.1:7420 &
#   PADDOCK_KEY=$(paddock key create loop) examples/loop.sh
#
# A sandbox can run a command as soon as its create returns, so nothing polls.
# If this script dies, each sandbox is removed once it has been idle for a minute.
set -eu
: "${PADDOCK_URL:=http://127.0.0.1:7420}" "${PADDOCK_KEY:?make one with paddock key create NAME}"

# The key goes in on standard input, where ps cannot show it. On a 429 or 503,
# --retry waits for as long as Retry-After says.
api() {
	path=$1
	shift
	curl --silent --show-error --fail --retry 10 --retry-connrefused --header @- "$@" "$PADDOCK_URL/v1/$path" <<-END
		Authorization: Bearer $PADDOCK_KEY
	END
}

job() {
	sandbox=$(api sandboxes --header "Idempotency-Key: $run-$1" --data '{"ttl_seconds": 60, "metadata": {"example": "loop"}}')
	id=${sandbox#*'"id":"'}
	id=${id%%'"'*}
	trap 'api "sandboxes/$id" --request DELETE' EXIT
	result=$(api "sandboxes/$id/exec" --data "{\"cmd\": \"echo \$(($1 * $1))\", \"timeout_seconds\": 30}")
	printf 'job %s in %s: %s\n' "$1" "$id" "$result"
}

run=$(date +%s)-$$
pids=
for n in $(seq 25); do
	job "$n" &
	pids="$pids $!"
done
status=0
for pid in $pids; do
	wait "$pid" || status=1
done
exit $status
