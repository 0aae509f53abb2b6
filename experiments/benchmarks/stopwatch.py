"""python FILE COMMAND...: print the command's output, then its seconds and peak megabytes.

It is a small process of its own, because on Linux a child's peak starts at its parent's.
"""

import resource
import subprocess
import sys
import time

began = time.perf_counter()
subprocess.run(sys.argv[1:], check=True)
print(time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024 / 1e6)
