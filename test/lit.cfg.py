import os
import shlex
import sys

import lit.formats

source = os.path.dirname(os.path.abspath(__file__))
build = lit_config.params.get("build", os.path.join(source, "..", "build"))
llvm = lit_config.params.get("llvm", "/usr/lib/llvm-22/bin")

config.name = "Scaleloom"
config.test_format = lit.formats.ShTest()
config.suffixes = [".mlir"]
config.excludes = ["EndToEnd", "Fuzz", "Inputs", "Released"]
config.test_source_root = source
config.test_exec_root = os.path.join(build, "test")
config.environment["PATH"] = os.pathsep.join([os.path.join(build, "bin"), llvm, os.environ["PATH"]])

if "plugin" in lit_config.params:
    script = os.path.join(source, "opt_with_plugin.py")
    plugin = os.path.join(build, "lib", "ScaleloomPlugin.so")
    config.substitutions.append((r"\bsl-opt\b", shlex.join([sys.executable, script, plugin])))
    config.test_exec_root = os.path.join(build, "test", "with-plugin")
