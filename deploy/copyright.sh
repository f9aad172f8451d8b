#!/bin/bash
# Prints rankd's licence, and those of the libraries that are linked into its binary. The others,
# libmicrohttpd (LGPL) among them, are shared libraries that come with their own packages.
set -euo pipefail
cd "$(dirname "$0")/.."

# Arguments: the library, its licence, where its source is, and its Debian package.
notice() {
    printf '\n\n==== The binary contains %s, under the %s. Source: %s\n\n' "$1" "$2" "$3"
    for file in {build/deps,}"/usr/share/doc/$4/copyright"; do
        if [[ -e $file ]]; then
            cat "$file"
            return
        fi
    done
}

cat LICENSE
notice libraft 'LGPL 3 with a linking exception' https://github.com/cowsql/raft libraft-dev
notice Lua 'MIT licence' https://www.lua.org liblua5.1-0-dev
notice 'Lua CJSON' 'MIT licence' https://github.com/mpx/lua-cjson lua-cjson-dev
notice 'Lua BitOp' 'MIT licence' https://bitop.luajit.org lua-bitop-dev
