"""Earlier releases are taken from the repository's history."""

import subprocess

from harness.processes import ROOT

RELEASES = ("693e051", "f52547f")
"""These commits were released, the oldest first."""


def extract_release(commit, folder):
    """Put the commit's packages in `folder`. Return False if this checkout's history lacks the commit."""
    archive = subprocess.run(["git", "archive", commit, "bridge", "ddl_templates"], cwd=ROOT, capture_output=True)
    if not archive.returncode:
        subprocess.run(["tar", "x"], input=archive.stdout, cwd=folder, check=True)
    return not archive.returncode
