"""Writes the completion scripts of bash, zsh and fish."""

import re
from collections.abc import Sequence
from shlex import quote

from commands import Command, Row


def choices(option: Row) -> str:
    return " ".join(word for word in option.value.split("|") if word.islower())


def takes_path(option: Row) -> bool:
    return bool(re.search("FILE|DIR|FOLDER|SOCKET", option.value))


def tables(commands: Sequence[Command]) -> str:
    """A function that bash and zsh share."""
    cases = []
    for command in commands:
        names = quote(" ".join(row.name for row in command.subcommands))
        options = quote(" ".join(row.name for row in command.options))
        cases.append(f"{quote(command.name)}) commands_here={names} options_here={options} ;;")
        for option in command.options:
            if option.value:
                reply = f"values={quote(choices(option))} paths={'1' if takes_path(option) else ''}"
                cases.append(f"{quote(f'{command.name} {option.name}')}) {reply} ;;")
    body = "".join(f"\t{case}\n" for case in cases)
    return f"_stoker_look_up() {{\n\tcase $1 in\n{body}\t*) return 1 ;;\n\tesac\n}}\n" + OFFER


OFFER = """
# Given the words up to the cursor, sets `values` to what fits there, and `paths` if a file does.
_stoker_offer() {
	local place=stoker commands_here options_here previous
	_stoker_look_up stoker
	for ((; $# > 1; )); do
		previous=$1
		shift
		[[ " $commands_here " == *" $previous "* ]] || continue
		_stoker_look_up "$place $previous" && place="$place $previous"
	done
	values= paths=
	[[ $previous == --* ]] && _stoker_look_up "$place $previous" && return
	if [[ $1 == -* ]]; then
		values=$options_here
	else
		values=$commands_here
		[[ $values ]] || paths=1
	fi
}
"""

BASH = """
_stoker() {
	local values paths word words=() current=${COMP_WORDS[COMP_CWORD]#=}
	for word in "${COMP_WORDS[@]:1:COMP_CWORD-1}"; do
		[[ $word == = ]] || words+=("$word") # bash splits --io=epoll in three
	done
	_stoker_offer "${words[@]}" "$current"
	mapfile -t COMPREPLY < <(compgen -W "$values" -- "$current")
	[[ -z $paths ]] || compopt -o default 2>/dev/null
	return 0
}
complete -F _stoker stoker
"""

ZSH = """
_stoker() {
	local values paths
	_stoker_offer "${(@)words[2,CURRENT]}"
	compadd -- ${=values} || { [[ -n $paths ]] && _files }
}
_stoker "$@"
"""

FISH = """function __stoker_at
    set -l place stoker
    for word in (commandline -opc)[2..]
        contains -- "$place $word" $__stoker_places; and set place "$place $word"
    end
    test "$place" = "$argv[1]"
end
"""


def bash(commands: Sequence[Command]) -> str:
    return tables(commands) + BASH


def zsh(commands: Sequence[Command]) -> str:
    return "#compdef stoker\n" + tables(commands) + ZSH


def fish(commands: Sequence[Command]) -> str:
    lines = [f"set -g __stoker_places {' '.join(quote(one.name) for one in commands)}", FISH]
    for command in commands:
        start = f"complete -c stoker -n '__stoker_at \"{command.name}\"'"
        lines += [f"{start} -f -a {row.name} -d {quote(row.text)}" for row in command.subcommands]
        for option in command.options:
            takes = f" -{'r' if takes_path(option) else 'x'} -a {quote(choices(option))}"
            rule = f"{start} -l {option.name[2:]} -d {quote(option.text)}"
            lines.append(rule + takes if option.value else rule)
    return "\n".join(lines) + "\n"
