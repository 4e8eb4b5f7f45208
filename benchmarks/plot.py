"""Draws the results of a run on a GPU."""

from matplotlib.figure import Figure

from vyre_dialect.tools.files import replacing

_BARS = {
    "vyre": ("vyre", "#e06c20"),
    "tuned": ("vyre, tuned", "#f0b070"),
    "cublas": ("cuBLAS (PyTorch)", "#555555"),
    "triton": ("Triton", "#7fb2d8"),
}


def draw(results, path):
    problems = results["problems"]
    figure = Figure(figsize=(9, 1.2 + 0.52 * len(problems)), layout="constrained")
    axes = figure.subplots()
    for number, (who, (label, colour)) in enumerate(_BARS.items()):
        rates = [problem["tflops"].get(who, 0) for problem in problems]
        places = [row + 0.21 * (number - 1.5) for row in range(len(problems))]
        bars = axes.barh(places, rates, 0.21, label=label, color=colour)
        axes.bar_label(bars, [f"{rate:.0f}" if rate else "" for rate in rates], padding=2, fontsize=7)
    axes.set_yticks(range(len(problems)), [problem["problem"] for problem in problems])
    axes.set(title=results["gpu"], xlabel="TFLOP/s", ylim=(len(problems) - 0.4, -0.6))
    figure.legend(loc="outside lower center", ncols=len(_BARS))
    with replacing(path) as file:
        figure.savefig(file, format="png", dpi=130)
