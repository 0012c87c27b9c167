#!/bin/sh
: <<'WINDOWS'
@rustdoc %*
@exit /b %errorlevel%
WINDOWS
# Cargo gives a test run's flags to the doctests too, and rustdoc refuses hwtest's. So cargo calls this script in
# its place, and it takes them out. It needs only rustdoc. Windows runs the two lines above, which change nothing.
# `cargo hwtest init` wrote this file, and writes it anew.

rustdoc=${CARGO%/*}/rustdoc
[ -x "$rustdoc" ] || rustdoc=rustdoc

# Cargo passes a long command as @FILE, with an argument on each line.
words=$(case $1 in @*) cat "${1#@}" ;; *) printf '%s\n' "$@" ;; esac)

# For a package without hwtest-libtest, rustdoc finds both that crate and libtest under the name `test`. It then
# compiles each doctest alone, several times slower. So this names libtest.
has() { printf '%s\n' "$words" | grep -q -x -E -e "$1"; }
if has --test && has '--edition=(202[4-9]|20[3-9].)' && ! has '(.*:)?test=.*'; then
    target=$(printf '%s\n' "$words" | sed -n '/^--target$/{n;p;}')
    libraries=$("${RUSTC:-${rustdoc%rustdoc}rustc}" --print target-libdir ${target:+--target "$target"})
    for file in "$libraries"/libtest-*.r*; do
        [ -f "$file" ] && set -- "$@" "--extern=test=$file" && words="$words
--extern=test=$file"
    done
fi

case $words in *--test-args*) ;; *) [ -n "${HWTEST_HW_CLASSIFICATION-}" ] || exec "$rustdoc" "$@" ;; esac
case $words in *unstable-options*) has_unstable=1 ;; *) has_unstable= ;; esac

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

# Doctests are UNCLASSIFIED. The name of each has "(line", so libtest counts them all as filtered out.
case $(echo "${classes:-${HWTEST_HW_CLASSIFICATION:-UNCLASSIFIED}}" | tr '[:lower:]' '[:upper:]') in
*UNCLASSIFIED*) [ -z "$exact" ] || keep --test-args=--exact ;;
*) keep "--test-args=--skip=(line" ;;
esac
exec "$rustdoc" @/dev/fd/3 3<<END
${kept%?}
END
