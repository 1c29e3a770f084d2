"""`stepped_clock.py FILE ARGUMENTS` is `haizea ARGUMENTS`, its clock ahead by the seconds in FILE."""

import runpy
import sys
import time
from pathlib import Path

if __name__ == "__main__":
    error, true_time = Path(sys.argv.pop(1)), time.time
    time.time = lambda: true_time() + float(error.read_text())
    runpy.run_module("haizea_rm", run_name="__main__")
