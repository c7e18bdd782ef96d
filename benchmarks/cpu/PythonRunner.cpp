//===- PythonRunner.cpp - Peers that come as Python packages --------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Runner.h"

#include "support/Error.h"
#include "support/File.h"

#include <filesystem>
#include <fstream>
#include <sys/stat.h>

using namespace scaleloom;
using namespace scaleloom::bench;

namespace {
/// Drives python_peer.py, which times its own calls. Arrays pass as files in a
/// folder, and answers through a pipe there.
class PythonRunner final : public Runner {
public:
  PythonRunner(const Problem &problem, std::string_view peer)
      : folder(std::filesystem::temp_directory_path() / "sl-bench-XXXXXX") {
    if (!mkdtemp(folder.data()) || mkfifo(getPath("answers").c_str(), 0600))
      fail("cannot create '", folder, "'");
    for (size_t index = 0; index < 2; ++index)
      write(index ? "scales" : "codes", problem.parts[index].data);
    std::ostringstream command;
    command << "'" SL_PYTHON "' '" SL_PYTHON_PEER "' " << peer << " '" << folder
            << "' " << problem.n << " " << problem.k << " "
            << problem.getNumCopies() << " " << kThreads << " >'"
            << getPath("answers") << "'";
    // NOLINTNEXTLINE(*-command-processor)
    requests = popen(command.str().c_str(), "w");
    if (!requests)
      fail("cannot start Python");
    answers.open(getPath("answers"));
    ask("start", 0);
  }
  ~PythonRunner() override {
    pclose(requests);
    std::error_code ignored;
    std::filesystem::remove_all(folder, ignored);
  }

  std::string getGraph() const {
    std::vector<uint8_t> text = readFile(getPath("graph"));
    return {text.begin(), text.end()};
  }

  void prepare(int64_t m, std::span<const float> x) override {
    write("x", {reinterpret_cast<const uint8_t *>(x.data()), x.size_bytes()});
    ask("prepare", double(m));
  }
  double takeTurn() override { return ask("turn", kSecondsPerTurn); }
  std::vector<float> getOutput() override {
    ask("output", 0);
    std::vector<uint8_t> bytes = readFile(getPath("y"));
    std::vector<float> values(bytes.size() / sizeof(float));
    std::memcpy(values.data(), bytes.data(), bytes.size());
    return values;
  }

private:
  std::string getPath(const char *name) const { return folder + "/" + name; }
  void write(const char *name, std::span<const uint8_t> bytes) const {
    OutputFile file(getPath(name));
    file.append(bytes);
    file.commit();
  }
  double ask(const char *request, double argument) {
    double answer = 0;
    std::fprintf(requests, "%s %g\n", request, argument);
    if (std::fflush(requests) != 0 || !(answers >> answer))
      fail("the Python peer failed");
    return answer;
  }

  std::string folder;
  FILE *requests = nullptr;
  std::ifstream answers;
};
} // namespace

std::unique_ptr<Runner> bench::createPythonRunner(const Problem &problem,
                                                  std::string_view peer,
                                                  std::string &graph) {
  auto runner = std::make_unique<PythonRunner>(problem, peer);
  if (peer == "xla")
    graph = runner->getGraph();
  return runner;
}
