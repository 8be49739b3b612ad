# Makes a kernel of an interactive shell, which outlives syntax errors and interrupts as no other does.
# Each cell is sourced with the real streams, kept as 208 and 209. The shell's own, with its prompts and its job notices, go nowhere.

unset HISTFILE MAILCHECK TMOUT
exec 207<&0 208>&1 209>&2 >/dev/null 2>&1

# Takes the cell's number, and then its variables as NAME=value.
__paddock_begin() {
	__paddock_count=$1 __paddock_status='' __paddock_failed='' __paddock_line=0 __paddock_error=''
	while shift && (($#)); do
		__paddock_restore+="builtin unset ${1%%=*}; $(__paddock_declaration "${1%%=*}")"$'\n'
		builtin export "$1" || :
	done
	PROMPT_COMMAND=__paddock_done # for a cell that does not come to its end
	set -E
	trap '{ __paddock_note "$?" "$LINENO"; } 2>/dev/null' ERR
	trap '{ __paddock_revive "$?"; } 2>/dev/null' EXIT
	builtin printf '\n{"type":"started"}\n' >&"$__paddock_events"
}

__paddock_declaration() {
	local __paddock_text
	__paddock_text=$(builtin declare -p "$1") || return 0
	builtin printf '%s\n' "declare -g ${__paddock_text#declare }"
}

__paddock_done() {
	__paddock_status=${__paddock_status:-$?} __paddock_error=null
	[[ $__paddock_status == "$__paddock_failed" ]] || __paddock_line=0
	((__paddock_status == 0)) || __paddock_error="{\"name\":\"ExitStatus\",\"value\":\"$__paddock_status\",\"line\":$__paddock_line}"
	builtin eval "$__paddock_restore" || :
	__paddock_restore=''
	builtin printf '\n{"type":"done","count":%d,"error":%s}\n' "$__paddock_count" "$__paddock_error" >&"$__paddock_events"
}

# Records a failure's status and its line in the cell. Under set -e, it leaves the cell before the shell would exit.
__paddock_note() {
	local depth=${#BASH_LINENO[@]}
	[[ $BASHPID == "$$" ]] || return 0
	if ((depth > 1)); then
		__paddock_failed=$1 __paddock_line=$2
		((depth == 2)) || __paddock_line=${BASH_LINENO[depth - 2]}
	fi
	[[ $- != *e* ]] || __paddock_leave "$1"
}

# An interrupt is the one way back to the prompt from any depth.
__paddock_leave() {
	__paddock_status=$1 PROMPT_COMMAND=__paddock_done
	trap - INT
	builtin kill -INT "$$"
	while :; do :; done
}

exit() {
	{
		local status=${1:-$?}
		[[ $BASHPID == "$$" ]] || builtin exit "$status"
		(builtin exit "$status") && status=0 || status=$?
		__paddock_failed=$status __paddock_line=${BASH_LINENO[-2]}
		__paddock_leave "$status"
	} 2>/dev/null
}

# Under set -e, nothing keeps the shell from exiting at a syntax error or an unset variable. It then becomes a new one with its state.
__paddock_revive() {
	__paddock_status=$1 __paddock_options=$(set +o; shopt -p)
	[[ $- != *e* ]] || __paddock_options+=$'\nset -e'
	set +euv
	[[ $__paddock_error ]] && return # no cell is running, so it is the service that has gone
	PROMPT_COMMAND=__paddock_done
	exec "$BASH" --noprofile --rcfile <(
		for __paddock_name in $(compgen -v); do
			case $__paddock_name in
			BASH* | EPOCH* | HIST* | DIRSTACK | FUNCNAME | GROUPS | LINENO | PIPESTATUS | RANDOM | SECONDS | SHELLOPTS | SHLVL | SRANDOM | _) ;;
			*) builtin declare -p "$__paddock_name" ;;
			esac
		done
		builtin printf '%s\n' 'eval "exec ${BASH_SOURCE##*/}<&-"; unset HISTFILE; shopt -s extglob' \
			"$(builtin declare -f)" "$(alias -p)" "$__paddock_options"
	) --noediting -i <&207 >/dev/null 2>&1
}

__paddock_count=0 __paddock_status=0 __paddock_failed='' __paddock_restore=''; __paddock_done
