"""The command line: arguments, progress and exit codes."""

from __future__ import annotations

import io
import sys
import warnings

from devsim.errors import DevsimError


def main() -> None:
    from devsim.cli.app import app

    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # a console may lack µ or Ω
    warnings.showwarning = lambda message, *_, **__: print(f"warning: {message}", file=sys.stderr)
    try:
        app(prog_name="devsim")
    except DevsimError as error:
        problem = str(error)
    except OSError as error:
        problem = f"{error.filename or 'a file'}: {error.strerror}. Check the path, its permissions and the free space."
    print(f"error: {problem}", file=sys.stderr)
    sys.exit(2)
