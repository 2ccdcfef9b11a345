"""Numba's private names. Every routine of the engine is compiled with them."""

from numba.core import cgutils, event
from numba.core.typing.templates import AttributeTemplate

__all__ = ["COMPILER_PASS", "WITHOUT_RUNTIME", "AttributeTemplate", "cgutils", "event"]

# The option under which compiled code neither allocates nor counts references.
WITHOUT_RUNTIME = {"_nrt": False}
# The event that comes when a function is compiled, and not when it is loaded from the cache.
COMPILER_PASS = "numba:run_pass"
