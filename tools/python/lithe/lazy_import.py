"""Imports optional modules on first use, safely with respect to fork."""

import importlib
import os
import threading
from types import ModuleType

# A child that is forked while another thread imports a module inherits that module's import lock,
# and blocks forever on importing it. So fork waits for this lock.
import_lock = threading.RLock()
os.register_at_fork(
    before=import_lock.acquire,
    after_in_parent=import_lock.release,
    after_in_child=import_lock.release,
)


def import_module(name: str) -> ModuleType:
    with import_lock:
        return importlib.import_module(name)
