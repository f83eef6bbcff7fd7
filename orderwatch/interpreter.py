"""How each of our processes sets up the interpreter. Importing the package as a library changes nothing."""

import gc
import os
import sys

# SQLite lets go of the interpreter at every row, and by default would wait 5 ms each time to get it back.
_SWITCH_SECONDS = 0.0002
# Libraries and batches are made of many objects that are no garbage, and looking at them takes time.
_OBJECTS_BETWEEN_COLLECTIONS = 100_000


def tune_interpreter() -> None:
    """Call this first in a new process."""
    # Arrow's own allocator keeps what it has freed, where nothing else can use it.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    sys.setswitchinterval(_SWITCH_SECONDS)
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
