"""The benchmark's command line."""

import argparse
import os
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from bench import artifacts, inference, operators, scaling, shapes, startup
from bench.plan import Plan
from bench.timing import COMPARED_ENGINES
from bench.workloads import WORKLOADS


def print_model_paths(plan: Plan) -> None:
    for name, _, path in plan.fetch_workloads():
        print(f"{name}: {path}")


MEASUREMENTS: dict[str, Callable[[Plan], None]] = {
    "fetch": print_model_paths,
    "compile": artifacts.measure_compile,
    "size": artifacts.measure_size,
    "load": startup.measure_load,
    "first-result": startup.measure_first_result,
    "memory": startup.measure_memory,
    "inference": inference.measure_inference,
    "fixed-shape": shapes.measure_fixed_shapes,
    "new-shape": shapes.measure_new_shapes,
    "matmul": operators.measure_matmul,
    "call": operators.measure_call,
    "loop": operators.measure_loop,
    "sweep": operators.measure_sweep,
    "scaling": scaling.measure_scaling,
}


def add_list_argument(parser: argparse.ArgumentParser, *flags: str, choices: list[str]) -> None:
    def parse_list(text: str) -> list[str]:
        if unknown := set(text.split(",")) - set(choices):
            raise argparse.ArgumentTypeError(
                f"got '{min(unknown)}', expected one of {', '.join(choices)}"
            )
        return text.split(",")

    optional = {} if flags[0].startswith("-") else {"nargs": "?"}
    help_text = f"a comma-separated list of: {', '.join(choices)} (default: all)"
    parser.add_argument(*flags, type=parse_list, default=choices, help=help_text, **optional)  # type: ignore[arg-type]


def find_package_directory(build_directory: str) -> Path:
    package_directory = Path(build_directory, "python").resolve()
    if not (package_directory / "lithe" / "__init__.py").is_file():
        raise argparse.ArgumentTypeError(
            f"'{build_directory}' has no python/lithe, expected a build with LITHE_PYTHON=ON"
        )
    return package_directory


def main() -> int:
    parser = argparse.ArgumentParser("tools/bench.sh", description=sys.modules["bench"].__doc__)
    add_list_argument(parser, "measurements", choices=[*MEASUREMENTS])
    add_list_argument(parser, "-m", "--models", choices=[*WORKLOADS])
    add_list_argument(parser, "-e", "--engines", choices=COMPARED_ENGINES)
    parser.add_argument("-k", "--cases", default="", help="time only the cases that match a regex")
    parser.add_argument(
        "-t",
        "--threads",
        type=lambda text: [int(count) for count in text.split(",")],
        default=sorted({1, len(os.sched_getaffinity(0))}),
        help="thread counts (default: one, and all cores)",
    )
    parser.add_argument("-q", "--quick", action="store_true", help="take few samples")
    parser.add_argument(
        "--keep",
        type=Path,
        metavar="DIR",
        help="store compiled models in DIR and reuse them; `compile` replaces them",
    )
    parser.add_argument(
        "--baseline",
        type=find_package_directory,
        metavar="BUILD_DIRECTORY",
        help="also time this build of Lithe, interleaved with the current one",
    )
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = args.keep or Path(temporary_directory)
        plan = Plan(
            args.models,
            args.cases,
            args.engines,
            args.threads,
            args.quick,
            directory,
            args.baseline,
        )
        for measurement in args.measurements:
            MEASUREMENTS[measurement](plan)
    return int(plan.lithe_failed)


if __name__ == "__main__":
    sys.exit(main())
