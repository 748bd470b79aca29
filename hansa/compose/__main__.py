"""The entry point of every service. A step imports only what it needs, so that an unused site leaves at once."""

import pkgutil
import sys

from hansa import process
from hansa_common.errors import HansaError

_STEPS = {"prepare": "prepare:prepare", "party": "party:take_part", "collect": "collect:collect"}

if __name__ == "__main__":
    process.prepare()
    try:
        pkgutil.resolve_name(f"hansa.compose.{_STEPS[sys.argv[1]]}")(*sys.argv[2:])
    except HansaError as error:
        print(error, file=sys.stderr)
        sys.exit(error.exit_code)
