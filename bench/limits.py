"""Tries each limit of the manual just under and just over, with caps on memory and time.

Further words choose limits, and may be globs. A slow one runs only if it is named in full.
"""

import sys
from fnmatch import fnmatch

import limits_agents
import limits_displays
import limits_sandboxes
import limits_specs
import limits_stores
import limits_waits
import limits_workspaces
from limits_rig import Limit, holds

LIMITS = [
    *limits_specs.LIMITS,
    *limits_agents.LIMITS,
    *limits_workspaces.LIMITS,
    *limits_sandboxes.LIMITS,
    *limits_displays.LIMITS,
    *limits_stores.LIMITS,
    *limits_waits.LIMITS,
]


def chosen(word: str) -> list[Limit]:
    found = [it for it in LIMITS if it.name == word or (fnmatch(it.name, word) and not it.slow)]
    return found or sys.exit(f"`{word}` is none of: {', '.join(it.name for it in LIMITS)}")


limits = [limit for word in sys.argv[1:] or ["*"] for limit in chosen(word)]
broken = [limit.name for limit in limits if not holds(limit)]
if not sys.argv[1:]:
    print("Slow, and not tried:", *(limit.name for limit in LIMITS if limit.slow))
sys.exit(f"Did not hold: {' '.join(broken)}" if broken else 0)
