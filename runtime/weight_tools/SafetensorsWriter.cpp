//===- SafetensorsWriter.cpp - Writing a checkpoint a tensor at a time ----===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "weight_tools/SafetensorsWriter.h"
#include "support/Error.h"
#include "weights/Load.h"
#include "weights/PackedFile.h"

#include <cassert>
#include <filesystem>
#include <unistd.h>
#include <utility>

using namespace scaleloom;
namespace fs = std::filesystem;

SafetensorsWriter::SafetensorsWriter(const std::string &path,
                                     const Checkpoint &source, Json config)
    : source(source), config(std::move(config)) {
  this->config.erase(kEntryKey);
  checkDistinctFiles(source.getAllFiles(), {&path, 1});
  if (path.ends_with(".gguf"))
    fail("the output is written as safetensors; name a folder, or a file that "
         "ends with .safetensors");
  if (path.ends_with(".safetensors")) {
    file.emplace(path);
    return;
  }
  std::error_code error;
  fs::path target = fs::weakly_canonical(fs::absolute(path), error);
  folder = target.has_filename() ? target : target.parent_path();
  if (fs::equivalent(folder, source.folder, error))
    fail("the output '", path, "' would overwrite an input");
  if (fs::exists(folder, error) &&
      (!fs::is_directory(folder, error) || !fs::is_empty(folder, error)))
    fail("the output '", path, "' exists, and is not an empty folder");
  // It is written beside the folder, which is made only when all is there.
  file.emplace(folder + ".partial");
}

SafetensorsWriter::~SafetensorsWriter() {
  if (std::error_code error; !temporaryFolder.empty())
    fs::remove_all(temporaryFolder, error);
}

void SafetensorsWriter::declare(const std::string &name, ElementType type,
                                std::vector<int64_t> shape) {
  MatrixShape matrix(shape, 0);
  int64_t size = getDeviceBytes(type, matrix.getTotalRows() * matrix.columns);
  if (!entries.emplace(name, Entry{type, std::move(shape), 0, size}).second)
    fail("the output would hold two tensors called '", name, "'");
}

void SafetensorsWriter::declareBytes(const std::string &name, int64_t size) {
  int64_t rows = 1;
  while (size / rows > kMaxExtent || size % rows != 0)
    ++rows;
  declare(name, ElementType::U8, {rows, size / rows});
}

void SafetensorsWriter::begin(Json metadata) {
  metadata["format"] = "pt";
  if (!source.gguf.is_null())
    metadata[kGgufKey] = dump(source.gguf);
  if (folder.empty() && !config.empty())
    metadata[kConfigKey] = dump(config);
  Json header = {{"__metadata__", std::move(metadata)}};
  // The widest types come first, so that every tensor is aligned.
  int64_t offset = 0;
  for (int width : {8, 4, 2, 1})
    for (auto &[name, entry] : entries) {
      if (getStorageBytes(entry.type) != width)
        continue;
      entry.offset = std::exchange(offset, offset + entry.size);
      header[name] = {{"dtype", getSafetensorsName(entry.type)},
                      {"shape", entry.shape},
                      {"data_offsets", {entry.offset, offset}}};
    }
  std::string text = std::string(8, '\0') + dump(header);
  text.resize(roundUp(std::ssize(text), 8), ' ');
  auto *bytes = reinterpret_cast<uint8_t *>(text.data());
  storeCode(bytes, 0, 8, text.size() - 8);
  dataStart = std::ssize(text);
  file->writeAt(0, {bytes, text.size()});
}

void SafetensorsWriter::write(const std::string &name,
                              std::span<const uint8_t> bytes, int64_t offset) {
  const Entry &entry = entries.at(name);
  assert(offset + std::ssize(bytes) <= entry.size);
  file->writeAt(dataStart + entry.offset + offset, bytes);
}

void SafetensorsWriter::declareDense(const Weight &weight) {
  std::span<const int64_t> shape = weight.get().getShape();
  declare(weight.name, weight.get().getFormat().element,
          {shape.begin(), shape.end()});
}

void SafetensorsWriter::writeDense(const Weight &weight) {
  const Tensor &tensor = weight.get();
  if (tensor.getStorage().getLayoutName() == "row_major") {
    constexpr int64_t step = 8 << 20;
    const Bytes bytes = tensor.getStorage().getParts().front().withBuffer();
    for (int64_t at = 0; at < bytes.size(); at += step) {
      const int64_t size = std::min(step, bytes.size() - at);
      write(weight.name, {bytes.read(at, size), size_t(size)}, at);
    }
  } else {
    RowReader reader(tensor);
    MatrixShape shape = tensor.getMatrixShape();
    int64_t size = shape.columns * getStorageBytes(tensor.getFormat().element);
    for (int64_t row = 0; row < shape.getTotalRows(); ++row)
      write(weight.name, {reader.read(row).codes, size_t(size)}, row * size);
  }
  tensor.evict();
}

int64_t SafetensorsWriter::getDataBytes() const {
  int64_t total = 0;
  for (const auto &[name, entry] : entries)
    total += entry.size;
  return total;
}

void SafetensorsWriter::writeSideFiles() const {
  OutputFiles files;
  Json main = config;
  if (main.contains("hf_quant_config"))
    files.add(temporaryFolder + "/hf_quant_config.json",
              dump(main["hf_quant_config"], 2) + "\n");
  main.erase("hf_quant_config");
  if (!main.empty())
    files.add(temporaryFolder + "/config.json", dump(main, 2) + "\n");
  for (const char *name : kCompanionFiles)
    if (std::error_code error;
        !source.folder.empty() &&
        fs::is_regular_file(fs::path(source.folder) / name, error))
      files.add(temporaryFolder + "/" + name,
                readFile(fs::path(source.folder) / name));
  files.commit();
}

void SafetensorsWriter::commit() {
  if (folder.empty())
    return file->commit();
  const Uninterrupted guard;
  const std::string temporary =
      folder + "." + std::to_string(getpid()) + ".tmp";
  if (std::error_code error; !fs::create_directory(temporary, error))
    fail("cannot write '", folder,
         "': ", error ? error.message() : std::strerror(EEXIST));
  temporaryFolder = temporary;
  file->commitAs(temporaryFolder + "/model.safetensors");
  writeSideFiles();
  copyPermissions(folder, temporaryFolder);
  if (rename(temporaryFolder.c_str(), folder.c_str()) != 0)
    fail("cannot write '", folder, "': ", std::strerror(errno));
  temporaryFolder.clear();
}
