#!/bin/sh
# Give PARC an environment of its own: it needs a scikit-learn that still takes multi_class.
# Needs a C compiler and the headers of cddlib and GMP (Debian: libcdd-dev, libgmp-dev).
set -eu
folder=${1:?usage: setup_parc.sh FOLDER}
python3 -m venv "$folder"
"$folder/bin/pip" install --quiet pyparc "scikit-learn<1.7"
"$folder/bin/python" -c "from pyparc.parc import PARC"
echo "pass --parc $folder/bin/python to bench/regression/studies.py"
