#!/usr/bin/env bash
# Folders depend one way: fails if a file includes a header of a folder that comes after its own.
# The order is that of lib/CMakeLists.txt. An argument names another tree to check.
set -euo pipefail
cd "${1:-$(dirname "${BASH_SOURCE[0]}")/..}"

read -ra folders <<<"$(sed -n 's/^foreach(folder IN ITEMS \(.*\))$/\1/p' lib/CMakeLists.txt)"
layers=(lib/ft_seq2seq.h "lib/${folders[0]}" kernels)
for folder in "${folders[@]:1}"; do
    layers+=("lib/$folder")
done
layers+=(cli)

sources() {
    find lib kernels cli -type f -regex '.*\.\(c\|cc\|cu\|h\|cuh\)' | sort
}

sources | awk -v layers="${layers[*]}" '
    function layer_of(path,    i) {
        for (i = 1; i <= count; i++) {
            if (index(path "/", order[i] "/") == 1) return i
        }
        return count + 1
    }
    function normalised(path) {
        gsub(/\/\.\//, "/", path)
        while (sub(/[^\/.][^\/]*\/\.\.\//, "", path)) {}
        return path
    }
    # As the compiler looks for it. Empty for a header of the system.
    function resolve(file, name,    places, i, path) {
        sub(/[^\/]*$/, "", file)
        split(file " lib/ kernels/ cli/", places, " ")
        for (i = 1; i <= 4; i++) {
            path = normalised(places[i] name)
            if (path in is_source || (i == 1 && name ~ /^\.\./ && layer_of(path) > count)) return path
        }
        return ""
    }
    function refuse(message) {
        print message > "/dev/stderr"
        failed = 1
    }
    function check(file,    number, line, parts, header) {
        while ((getline line < file) > 0) {
            number++
            if (line !~ /^[ \t]*#[ \t]*include/) continue
            split(line, parts, /["<>]/)
            header = resolve(file, parts[2])
            if (header != "" && layer_of(header) > layer_of(file)) {
                refuse(file ":" number ": " order[layer_of(file)] " may not include " header)
            }
        }
        close(file)
    }
    BEGIN { count = split(layers, order, " ") }
    { is_source[$0]; files[NR] = $0 }
    END {
        for (n = 1; n <= NR; n++) {
            if (layer_of(files[n]) > count) refuse(files[n] ": its folder is not in lib/CMakeLists.txt")
            else check(files[n])
        }
        if (failed) print "A folder may include only those before it: " layers > "/dev/stderr"
        exit failed
    }'
