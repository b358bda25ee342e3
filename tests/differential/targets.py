"""The targets that this CPU supports, determined without Lithe so that its errors skip none."""

import functools
import platform
import re
from pathlib import Path

# The x86-64 psABI's microarchitecture levels, by Linux's feature names: pni is SSE3, abm is LZCNT.
V2 = {"x86_64", "cx16", "lahf_lm", "popcnt", "pni", "sse4_1", "sse4_2", "ssse3"}
V3 = V2 | {"avx", "avx2", "bmi1", "bmi2", "f16c", "fma", "abm", "movbe", "xsave"}
V4 = V3 | {"avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl"}

# Best first within an architecture.
TARGET_FEATURES = {
    "x86-64-v4-vnni": V4 | {"avx512_vnni"},
    "x86-64-v4": V4,
    "x86-64-v3-vnni": V3 | {"avx_vnni"},
    "x86-64-v3": V3,
    "x86-64-v2": V2,
    "aarch64-dot": {"aarch64", "asimddp"},
    "aarch64": {"aarch64"},
}


@functools.cache
def read_cpu_features():
    line = re.search(r"^(?:flags|Features)\s*:(.*)", Path("/proc/cpuinfo").read_text(), re.M)
    return {platform.machine(), *line[1].split()}


def is_target_supported(target):
    return TARGET_FEATURES[target] <= read_cpu_features()
