"""The least that a commit to one large manifest can cost: start Python, copy the file, and put the copy in place."""

import os
import shutil
import sys

manifest = sys.argv[1]
shutil.copyfile(manifest, f"{manifest}.tmp")
os.replace(f"{manifest}.tmp", manifest)
