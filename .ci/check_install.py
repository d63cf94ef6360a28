"""Take a spreadsheet's CSV of the Isolette system through the installed command line."""

import subprocess
import sys
from pathlib import Path

import numpy as np
from matplotlib.image import imread

import switchfit as sf


def switchfit(line: str) -> str:
    command = [Path(sys.executable).with_name("switchfit"), *line.split()]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, encoding="utf-8").stdout


package = Path(sf.__file__).parent
assert package.is_relative_to(sys.prefix) and (package / "py.typed").exists(), package

data = sf.datasets.paper_variant(1)
for number, run in enumerate(data.train):
    rows = [f"{k * data.step:.15g};{c:.15g};{q:.15g};" for k, (c, q) in enumerate(run)]
    lines = ["Incubator test;;;", ";;;", "Time [s];c [°F];q [°F];", *rows, ";;;"]
    Path(f"sheet{number}.csv").write_bytes("\r\n".join(lines).replace(".", ",").encode("utf-8-sig"))

printed = switchfit("fit sheet*.csv --degree 2 -o model.json --strict")
print(printed)
for truth in ("c >= 98.5", "c' = -0.026*c + 0.026*q", "q' = -1\n", "q' = 1\n"):
    assert truth in printed, truth
assert sf.d_avg(sf.load("model.json"), data.model, data.test) < 1e-8

switchfit("plot model.json sheet*.csv -o fit.png")
assert imread("fit.png").std() > 0

switchfit("export model.json -o model.c")
Path("main.c").write_text("""
    #include <stdio.h>
    #include "model.c"
    int main(void) {
        double x[] = {99, 90}, dx[2];
        model_rhs(x, NULL, dx);
        printf("%.9f %.9f", dx[0], dx[1]);
    }
""")
subprocess.run(["cc", "-std=c99", "-Wall", "-Werror", "main.c", "-o", "main", "-lm"], check=True)
rates = np.array(subprocess.check_output(["./main"], text=True).split(), float)
np.testing.assert_allclose(rates, data.model.predict([99, 90]), atol=1e-6)
