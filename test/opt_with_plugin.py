"""Runs sl-opt's command line on stock mlir-opt, with the plugin.

A plugin's passes get no flags of their own, so sl-opt is asked which pipeline they mean.
"""

import os
import re
import subprocess
import sys

plugin, *arguments = sys.argv[1:]
PASSES = (
    "--sl-",
    "--nn-",
    "--kernel-",
    "--plan-",
    "--convert-",
    "--canonicalize",
    "--cse",
    "--inline",
)
passes = [flag for flag in arguments if flag.startswith(PASSES)]
dump = subprocess.run(
    ["sl-opt", "--dump-pass-pipeline", *passes], input="", capture_output=True, text=True
)
printed = re.search(r"^builtin\.module\(.*?^\)", dump.stderr, re.DOTALL | re.MULTILINE)[0]
pipeline = re.sub(r"\n *", "", printed)
others = [flag for flag in arguments if flag not in passes]
loading = [f"--load-dialect-plugin={plugin}", f"--load-pass-plugin={plugin}"]
os.execvp("mlir-opt", ["mlir-opt", *loading, f"--pass-pipeline={pipeline}", *others])
