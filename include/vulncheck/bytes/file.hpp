// Whole files in and out. Failures are Errors that name the file.
#pragma once

#include <cstddef>
#include <filesystem>
#include <functional>
#include <string>
#include <string_view>

namespace vulncheck::bytes {

struct EmbeddedFile {
  std::string_view name;
  std::string_view text;
};

[[nodiscard]] std::string read_file(const std::filesystem::path& path, std::size_t max_bytes);
/// Readers see the old content or the new, never a part. Makes missing folders and keeps a file's mode.
void write_file(const std::filesystem::path& path, std::string_view content);

/// Takes a text piece by piece, so that no one holds all of it.
using Sink = std::function<void(std::string_view piece)>;
/// Like write_file, with what `produce` gives its sink.
void stream_file(const std::filesystem::path& path, const std::function<void(const Sink&)>& produce);

/// A new 0700 folder under the system's temporary one, removed with its content on destruction.
class ScratchFolder {
 public:
  ScratchFolder();
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder();

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
};

}  // namespace vulncheck::bytes
