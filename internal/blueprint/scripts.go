package blueprint

import (
	"cmp"
	"strconv"

	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// The scripts are for any POSIX shell, with the tools of either coreutils or BusyBox.

// login runs $2 in a login shell, in the directory $1 or else at home. A profile may reset PATH, which would undo the image's and the steps'.
const login = `cd "${1:-$HOME}" || [ -z "$1" ] || exit
shell=/bin/bash; [ -x $shell ] || shell=/bin/sh
exec $shell -l -c 'case ":$PATH:" in *":$1:"*) ;; *) PATH=$1:$PATH ;; esac; eval "set --; $2"' $shell "$PATH" "$2"`

// untilReady repeats its arguments until they succeed. Only the first try is heard.
const untilReady = `"$@" && exit
until "$@" >/dev/null 2>&1; do sleep 0.2 2>/dev/null || sleep 1; done`

// addUser adds the account $1, which may be a number, unless it is there. Few images have the same tools for that.
const addUser = `has() { [ -f "$1" ] && while IFS=: read -r name _ number _ || [ -n "$name" ]; do [ "$name" = "$2" ] || [ "$number" = "$2" ] && return; done <"$1"; false; }
add() { [ -z "$(tail -c 1 "$1" 2>/dev/null)" ] || echo >>"$1"; echo "$2" >>"$1"; }
if ! has /etc/passwd "$1"; then
	case $1 in
	[0-9]*) id=$1 account=user$1 ;;
	*) id=1000 account=$1; while has /etc/passwd $id || has /etc/group $id; do id=$((id + 1)); done ;;
	esac
	shell=/bin/bash; [ -x $shell ] || shell=/bin/sh
	mkdir -p /etc /home
	has /etc/group $id || if has /etc/group "$account"; then add /etc/group "$account$id:x:$id:"; else add /etc/group "$account:x:$id:"; fi
	add /etc/passwd "$account:x:$id:$id::/home/$account:$shell"
	[ ! -f /etc/shadow ] || add /etc/shadow "$account:*:::::::"
	mkdir -p "/home/$account"
	chown "$id:$id" "/home/$account"
fi
`

// allowSudo holds for a sudo that a later step installs, too.
const allowSudo = `mkdir -p /etc/sudoers.d
echo "$1 ALL=(ALL:ALL) NOPASSWD: ALL" >"/etc/sudoers.d/$1"
chmod 440 "/etc/sudoers.d/$1"
`

// standInForBash is for clients that run every command with /bin/bash.
const standInForBash = `[ ! -e /bin/bash ] || exit 0
if found=$(command -v bash); then
	ln -sf "$found" /bin/bash
else
	echo "warning: the image has no bash, so /bin/bash runs /bin/sh; install bash in a step if commands need it"
	printf '#!/bin/sh\nexec /bin/sh "$@"\n' >/bin/bash
	chmod 755 /bin/bash
fi`

// makeDir defines make_dir DIR OWNER, and ids, which adds to a user its own group.
const makeDir = `ids() { case $1 in *:*) echo "$1" ;; *) echo "$1:$(id -g "$1" 2>/dev/null || echo "$1")" ;; esac; }
make_dir() { [ -d "$1" ] || { make_dir "$(dirname "$1")" "$2"; mkdir -m 755 "$1"; chown "$2" "$1"; }; }
`

// moveIn moves what the directory $1 holds to $2, with the owner $3 and the mode $4. $5 is the name of an only file.
// A directory that is there already, or a link to one, stays as it is.
const moveIn = makeDir + `trap 'rm -rf "$1"' EXIT
owner=$(ids "$3")
mkdir -p "$1"
chown -hR "$owner" "$1"
[ -z "$4" ] || find "$1" ! -type l -exec chmod "$4" {} +
if [ -n "$5" ] && [ "${2%/}" = "$2" ] && [ ! -d "$2" ]; then
	make_dir "$(dirname "$2")" "$owner"
	cp -a --remove-destination "$1/$5" "$2"
	exit
fi
make_dir "$2" "$owner"
merge() {
	find "$1" -mindepth 1 -maxdepth 1 ! -type d -exec sh -c 'cp -a --remove-destination "$@" "$0"' "$2/" {} +
	for name in "$1"/* "$1"/.[!.]* "$1"/..?*; do
		if [ -L "$name" ] || [ ! -d "$name" ]; then
			continue
		elif [ -d "$2/${name##*/}" ]; then
			merge "$name" "$2/${name##*/}"
		else
			cp -a --remove-destination "$name" "$2/"
		fi
	done
}
merge "$1" "$2"`

const printHome = `while IFS=: read -r name _ number _ _ home _ || [ -n "$name" ]; do
	if [ "$name" = "$1" ] || [ "$number" = "$1" ]; then printf %s "${home:-/}"; exit; fi
done </etc/passwd`

func asRoot(script string, args ...string) sandbox.Command {
	const path = "PATH=/usr/sbin:/usr/bin:/sbin:/bin:$PATH; umask 022\n"
	return sandbox.Command{Argv: append([]string{"/bin/sh", "-ec", path + script, "sh"}, args...), User: "0", Dir: "/"}
}

// Shell returns the command that runs shell text as a step does. The default user is the present one.
func Shell(state sandbox.Startup, user, script string) sandbox.Command {
	return sandbox.Command{Argv: []string{"/bin/sh", "-c", login, "sh", state.Dir, script}, User: cmp.Or(user, state.User), Env: state.Env, Dir: "/"}
}

// AwaitReady returns a command that ends once the ready command has succeeded.
func AwaitReady(state sandbox.Startup) sandbox.Command {
	c := Shell(state, "", state.Ready)
	c.Argv = append([]string{"/bin/sh", "-c", untilReady, "sh"}, c.Argv...)
	return c
}

// Listening returns shell text that succeeds if something listens on a port, and needs no tool.
func Listening(port uint16) string {
	return `port=$(printf %04X ` + strconv.Itoa(int(port)) + `)
for table in tcp tcp6 udp udp6; do
	[ ! -r /proc/net/$table ] || while read -r _ at _ state _; do
		case $table:${at##*:}:$state in tcp*:$port:0A | udp*:$port:*) exit 0 ;; esac
	done </proc/net/$table
done
exit 1`
}

// MakeDir returns the command that does Site.MakeDir in a running sandbox.
func MakeDir(dir, owner string) sandbox.Command {
	return asRoot(makeDir+`make_dir "$1" "$(ids "$2")"`, dir, owner)
}

// PrintHome returns the command that prints Site.Home there.
func PrintHome(user string) sandbox.Command { return asRoot(printHome, user) }

// MoveIn returns the command that completes a placement there, whose members have been unpacked in a directory.
func (p Placement) MoveIn(unpacked string) sandbox.Command {
	return asRoot(moveIn, unpacked, p.To, p.Owner, p.Mode, p.File)
}
