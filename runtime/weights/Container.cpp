//===- Container.cpp - Finding the files of a checkpoint ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "weights/Container.h"
#include "scaleloom/Layout/Signature.h"
#include "support/Error.h"
#include "support/File.h"

#include <filesystem>
#include <numeric>
#include <regex>
#include <set>

using namespace scaleloom;
namespace fs = std::filesystem;

static constexpr std::string_view kIndexSuffix = ".safetensors.index.json";

std::string RawTensor::describe() const {
  return typeName + " " + formatShape(shape);
}

int64_t RawTensor::getNumElements() const {
  return std::reduce(shape.begin(), shape.end(), int64_t(1), std::multiplies());
}

const RawTensor *Container::find(const std::string &name) const {
  auto found = tensors.find(name);
  return found == tensors.end() ? nullptr : &found->second;
}

void Container::add(RawTensor tensor) {
  if (std::ssize(tensors) == kMaxTensors)
    fail("has more than the limit of ", kMaxTensors, " tensors");
  if (const RawTensor *other = find(tensor.name))
    fail("holds the tensor '", tensor.name, "', which is already in '",
         *other->file, "'");
  std::string name = tensor.name;
  tensors.emplace(std::move(name), std::move(tensor));
}

static void addFile(Container &container, const fs::path &path) {
  Bytes bytes = Bytes::mapFile(path);
  const Bytes start =
      bytes.slice(0, std::min<int64_t>(bytes.size(), 32)).copyTo(nullptr);
  std::string_view text(reinterpret_cast<const char *>(start.data()),
                        start.size());
  try {
    if (text.empty())
      fail("is empty");
    if (text.starts_with("version https://git-lfs"))
      fail("is a Git LFS pointer, and not the file itself; run 'git lfs pull'");
    if (text.starts_with("PK\3\4"))
      fail(
          "is a zip archive, such as PyTorch saves; convert it to safetensors");
    if (text.starts_with("<!") || text.starts_with("<html"))
      fail("is a web page; download the file itself");
    bool isGguf = text.starts_with("GGUF");
    if (!container.files.empty() && isGguf != container.isGguf)
      fail("is not of the same kind as '", container.files[0], "'");
    if (!isGguf && path.extension() == ".gguf")
      fail("does not start with 'GGUF': it is damaged, or no GGUF file");
    container.isGguf = isGguf;
    (isGguf ? readGguf : readSafetensors)(bytes, path, container);
  } catch (const Error &error) {
    fail("'", path.string(), "' ", error.what());
  }
  container.files.push_back(path);
}

/// Whether a path that an index or a config gives may lead out of its folder.
static bool leavesFolder(const fs::path &path) {
  return path.is_absolute() || std::ranges::count(path, fs::path("..")) > 0;
}

static void addIndexed(Container &container, const fs::path &index) {
  Json document = readJsonFile(index);
  const Json &map = lookup(document, "weight_map");
  if (!map.is_object() || map.empty())
    fail("'", index.string(), "' has no 'weight_map'");
  std::set<std::string> opened;
  for (const auto &[name, entry] : map.items()) {
    fs::path file = toText(entry), path = index.parent_path() / file;
    if (file.empty() || leavesFolder(file))
      fail("'", index.string(), "' puts the tensor '", name, "' in ",
           dump(entry), ", which is not a file within its folder");
    if (!opened.insert(file).second)
      continue;
    if (std::error_code error; !fs::exists(path, error))
      fail("the shard '", path.string(), "', which holds the tensor '", name,
           "', is missing");
    addFile(container, path);
  }
  for (const auto &[name, entry] : map.items())
    if (!container.find(name))
      fail("'", (index.parent_path() / toText(entry)).string(),
           "' lacks the tensor '", name, "', which its index puts there");
}

/// `path` itself, or every file of the set `name-00001-of-00003.ext` that it is
/// in.
static std::vector<fs::path> listShards(const fs::path &path) {
  static const std::regex pattern(R"((.*-)\d{5}(-of-(\d{5})\.\w+))");
  std::smatch match;
  std::string name = path.filename();
  if (!std::regex_match(name, match, pattern) || std::stoi(match[3]) == 0)
    return {path};
  std::vector<fs::path> shards;
  for (int index = 1; index <= std::stoi(match[3]); ++index)
    shards.push_back(path.parent_path() /
                     (match[1].str() +
                      std::to_string(100000 + index).substr(1) +
                      match[2].str()));
  return shards;
}

static std::vector<fs::path> listFiles(const fs::path &folder,
                                       std::string_view suffix) {
  std::vector<fs::path> paths;
  std::error_code error;
  for (const fs::directory_entry &entry : fs::directory_iterator(folder, error))
    // macOS leaves a hidden ._ twin beside each file that it copies.
    if (std::string name = entry.path().filename();
        name.ends_with(suffix) && name[0] != '.')
      paths.push_back(entry.path());
  if (error)
    fail("cannot read '", folder.string(), "': ", error.message());
  std::ranges::sort(paths);
  return paths;
}

/// The snapshot within a `models--owner--name` folder.
static fs::path findSnapshot(const fs::path &folder) {
  std::error_code error;
  if (!fs::is_directory(folder / "snapshots", error))
    return folder;
  if (fs::exists(folder / "refs/main", error)) {
    std::vector<uint8_t> bytes = readFile(folder / "refs/main");
    return folder / "snapshots" /
           std::string(bytes.begin(), std::ranges::find_if(bytes, ::isspace));
  }
  std::vector<fs::path> snapshots = listFiles(folder / "snapshots", "");
  if (snapshots.size() != 1)
    fail("'", folder.string(), "' has ", snapshots.size(),
         " snapshots; name one");
  return snapshots[0];
}

static bool isPresent(const fs::path &path) {
  std::error_code error;
  return fs::exists(fs::symlink_status(path, error));
}

/// Whether `index` makes `file` one of several shards, which are all there.
static bool isShardOf(const fs::path &file, const fs::path &index) {
  try {
    const Json document = readJsonFile(index);
    std::set<fs::path> shards;
    for (const Json &entry : lookup(document, "weight_map"))
      shards.insert(index.parent_path() / toText(entry));
    return shards.size() > 1 && shards.contains(file) &&
           std::ranges::all_of(shards, isPresent);
  } catch (const Error &) {
    return false;
  }
}

static std::string findAdapter(const fs::path &folder) {
  for (const char *name : {"adapter_config.json", "adapter_model.safetensors",
                           "adapter_model.bin"})
    if (isPresent(folder / name))
      return folder / name;
  return "";
}

/// The file or the index that a folder's checkpoint starts from. Like
/// transformers, we prefer a whole file to an index, since saving a model in
/// one file leaves any old index behind.
static fs::path findEntry(const fs::path &folder) {
  if (const fs::path config = folder / "config.json";
      isPresent(config) && !listFiles(folder, ".safetensors").empty())
    if (const fs::path named = toText(lookup(readJsonFile(config), kEntryKey));
        !named.empty()) {
      if (leavesFolder(named))
        fail("'", config.string(), "': its '", kEntryKey,
             "' is not a file within its folder");
      return folder / named;
    }
  if (const fs::path whole = folder / "model.safetensors",
      index = folder / "model.safetensors.index.json";
      isPresent(whole) || isPresent(index))
    return isPresent(whole) && !isShardOf(whole, index) ? whole : index;
  for (std::string_view suffix : {kIndexSuffix, {".safetensors"}, {".gguf"}}) {
    std::vector<fs::path> paths = listFiles(folder, suffix);
    if (paths.empty())
      continue;
    std::vector<fs::path> shards = listShards(paths[0]);
    for (const fs::path &path : paths)
      if (!std::ranges::count(shards, path))
        fail("'", folder.string(), "' holds both ", paths[0].filename(),
             " and ", path.filename(), "; name one of them");
    return paths[0];
  }
  fail("'", folder.string(), "' holds no .safetensors or .gguf file");
}

Container Container::open(const std::string &given) {
  Container container;
  std::error_code error;
  fs::path path = given;
  bool isFolder = fs::is_directory(path, error);
  const fs::path root = isFolder ? findSnapshot(path) : path.parent_path();
  if (isFolder)
    path = findEntry(root);
  else if (!fs::exists(path, error))
    fail("cannot read '", given,
         "': ", error ? error.message() : std::strerror(ENOENT));

  std::string name = path.filename();
  std::vector<fs::path> shards = listShards(path);
  if (name.ends_with(kIndexSuffix))
    addIndexed(container, path);
  else
    for (const fs::path &shard : shards) {
      if (!fs::exists(shard, error))
        fail("the file '", shard.string(), "' is missing");
      addFile(container, shard);
    }
  // A config beside any other file may well describe something else.
  if (!container.isGguf &&
      (isFolder || shards.size() > 1 || name.starts_with("model.") ||
       name.ends_with(kIndexSuffix)))
    container.folder = root.empty() ? "." : root;
  if (isFolder && !container.isGguf)
    container.adapter = findAdapter(root);
  container.entry = path;
  return container;
}
