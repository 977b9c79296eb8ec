"""Extracts each archive in the arguments beside it, and prints those that are not rejected. internal/sdktest runs it."""

import sys

from berth import DeniedError
from berth._archive import extract_directory

for archive_path in sys.argv[1:]:
    with open(archive_path, "rb") as archive:
        try:
            extract_directory(archive, archive_path + ".python")
        except DeniedError:
            continue
    sys.stdout.write(f"{archive_path} was extracted\n")
