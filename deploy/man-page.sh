#!/bin/bash
# Prints the man page. Its commands and flags come from the --help of the given binary.
set -euo pipefail
readonly rankd=$1

as_roff() {
    sed -E -e 's/\\/\\e/g; s/-/\\-/g; /^$/d; /^Each flag/d' \
        -e 't escaped' -e ':escaped' \
        -e 's/^Usage: (.*)/.PP\n.B \1/; t' \
        -e 's/^ {6}/\\\&/; t' \
        -e 's/^  ([^ ]+) ?(.*)/.TP\n\\fB\1\\fR \2/; s/ +$//'
}

commands() {
    for command in $("$rankd" --help | sed -En 's/^  ([a-z]+) .*/\1/p'); do
        echo ".SS rankd $command"
        "$rankd" "$command" --help | as_roff
    done
}

commands | sed -e "s/@VERSION@/$("$rankd" --version)/" \
    -e '/^@COMMANDS@$/{r /dev/stdin' -e 'd}' "$(dirname "$0")/rankd.1.in"
