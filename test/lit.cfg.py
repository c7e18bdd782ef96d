import os

import lit.formats

source = os.path.dirname(os.path.abspath(__file__))
build = lit_config.params.get("build", os.path.join(source, "..", "build"))
llvm = lit_config.params.get("llvm", "/usr/lib/llvm-22/bin")

config.name = "Scaleloom"
config.test_format = lit.formats.ShTest()
config.suffixes = [".mlir"]
config.excludes = ["EndToEnd", "Inputs"]
config.test_source_root = source
config.test_exec_root = os.path.join(build, "test")
config.environment["PATH"] = os.pathsep.join([os.path.join(build, "bin"), llvm, os.environ["PATH"]])
