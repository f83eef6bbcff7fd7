"""How each of our processes sets up the interpreter. Importing the package as a library changes nothing."""

import atexit
import gc
import os
import sys

lazy import pyarrow as pa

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
    atexit.register(gc.freeze)  # Or it would go through them all once more, just to exit.


def release_memory() -> None:
    """Give freed memory back to the system. Each thread would keep its own, where no other can use it."""
    pa.system_memory_pool().release_unused()
