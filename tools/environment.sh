# Sourced by the other scripts. Makes .venv in the clone, with the packages that $extras names.
# PYTHON chooses the interpreter for a new .venv.

root=$(cd "$(dirname "$0")/.." && pwd)
venv=$root/.venv

if [ ! -x "$venv/bin/pip" ]; then
    python=
    for candidate in ${PYTHON:-python3 python3.14 python3.13 python3.12 python3.11 python}; do
        if "$candidate" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
            python=$candidate
            break
        fi
    done
    if [ -z "$python" ]; then
        found=$("${PYTHON:-python3}" --version 2>&1) || found="no Python"
        echo "switchfit needs Python 3.11 or later, but found $found; install one, or set PYTHON to its path" >&2
        exit 1
    fi
    echo "making $venv" >&2
    "$python" -m venv "$venv"
fi

# A copy of pyproject.toml marks a finished install of these extras.
installed=$venv/installed$extras.toml
if ! cmp -s "$root/pyproject.toml" "$installed"; then
    echo "installing switchfit$extras" >&2
    "$venv/bin/python" -m pip install --quiet --disable-pip-version-check --editable "$root$extras"
    cp "$root/pyproject.toml" "$installed"
fi
