#!/bin/sh
: <<'WINDOWS'
@rustdoc %*
@exit /b %errorlevel%
WINDOWS
# Cargo passes a test run's flags to the doctests too, and rustdoc rejects hwtest's flags. So cargo
# calls this script in place of rustdoc, and the script removes them. It does not need hwtest.
#
# On Windows, cmd.exe runs only the two lines above, which call rustdoc with unchanged arguments.
# `cargo hwtest init` wrote this file, and overwrites it when run again.

rustdoc=${CARGO%/*}/rustdoc
[ -x "$rustdoc" ] || rustdoc=rustdoc

# Cargo passes a long command as @FILE, with an argument on each line.
words=$(case $1 in @*) cat "${1#@}" ;; *) printf '%s\n' "$@" ;; esac)

# In a package without hwtest-libtest, rustdoc finds two crates named `test`: hwtest-libtest and the
# real libtest. It then compiles each doctest alone, which is several times slower. To avoid that,
# pass the path of the real libtest.
has() { printf '%s\n' "$words" | grep -q -x -E -e "$1"; }
if has --test && has '--edition=(202[4-9]|20[3-9].)' && ! has '(.*:)?test=.*'; then
    target=$(printf '%s\n' "$words" | sed -n '/^--target$/{n;p;}')
    libraries=$("${RUSTC:-${rustdoc%rustdoc}rustc}" --print target-libdir ${target:+--target "$target"})
    for file in "$libraries"/libtest-*.r*; do
        [ -f "$file" ] && set -- "$@" "--extern=test=$file" && words="$words
--extern=test=$file"
    done
fi

# With no test arguments and no hardware class to select, there is nothing to remove.
case $words in *--test-args*) ;; *) [ -n "${HWTEST_HW_CLASSIFICATION-}" ] || exec "$rustdoc" "$@" ;; esac
case $words in *unstable-options*) has_unstable=1 ;; *) has_unstable= ;; esac

# Go through the arguments, one per line, with this state:
#   kept          the arguments to pass on to rustdoc
#   classes       the values of --hw-classification
#   is_for_tests  set if the previous argument was --test-args
#   wants         what the next test argument may be: a flag's value to drop, or a hardware class
kept= classes= is_doctest= is_for_tests= wants= exact=
keep() {
    kept="$kept$1
"
}
while IFS= read -r word; do
    if [ -z "$is_for_tests" ]; then
        case $word in
        --test-args) is_for_tests=1 ;;
        --test) is_doctest=1 && keep "$word" ;;
        *) keep "$word" ;;
        esac
        continue
    fi
    is_for_tests=
    case $wants:$word in
    value:*) wants= && continue ;;
    class:*) wants=classes classes="$classes $word" && continue ;;
    classes:-*) wants= ;;
    classes:*,*) classes="$classes $word" && continue ;;
    classes:*[[:lower:]]*) ;;
    classes:*[[:upper:]]*) classes="$classes $word" && continue ;;
    esac
    case $has_unstable:$word in
    *:--hw-classification) wants=class ;;
    *:--hw-classification=*) wants=classes classes="$classes ${word#*=}" ;;
    *:--explain | *:--show-config | *:--ctest-export | *:--ctest-export=*) exit 0 ;;
    *:--exact) exact=1 ;;
    @WITH_VALUE@) wants=value ;;
    @ALONE@) ;;
    *) keep "--test-args=$word" ;;
    esac
done <<END
$words
END
[ -n "$is_doctest" ] || exec "$rustdoc" "$@"

# Doctests have the hardware class UNCLASSIFIED. If that is not selected, skip "(line", which is in
# every doctest's name, so that libtest counts them all as filtered out.
case $(echo "${classes:-${HWTEST_HW_CLASSIFICATION:-UNCLASSIFIED}}" | tr '[:lower:]' '[:upper:]') in
*UNCLASSIFIED*) [ -z "$exact" ] || keep --test-args=--exact ;;
*) keep "--test-args=--skip=(line" ;;
esac
exec "$rustdoc" @/dev/fd/3 3<<END
${kept%?}
END
