#include "vulncheck/bytes/file.hpp"

#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <memory>

#include "vulncheck/bytes/error.hpp"

namespace vulncheck::bytes {
namespace {

namespace fs = std::filesystem;

using Producer = std::function<void(const Sink&)>;

struct Closer {
  void operator()(std::FILE* file) const { std::fclose(file); }
};
using File = std::unique_ptr<std::FILE, Closer>;

/// Returns errno, or 0.
int write_whole(const fs::path& path, const char* mode, const Producer& produce) {
  File file(std::fopen(path.c_str(), mode));
  if (!file) return errno;
  int error = 0;
  produce([&](std::string_view piece) {
    if (error != 0 || piece.empty()) return;
    if (std::fwrite(piece.data(), 1, piece.size(), file.get()) != piece.size()) error = errno;
  });
  return std::fclose(file.release()) == 0 ? error : errno;
}

/// Returns errno, or 0.
int replace_whole(const fs::path& path, const Producer& produce) {
  std::error_code error;
  // Through a link, it is the file behind it that gets replaced.
  const fs::path target = fs::weakly_canonical(fs::absolute(path), error);
  if (!error) fs::create_directories(target.parent_path(), error);
  if (error) return error.value();
  const fs::path draft = fmt::format("{}.{}.tmp", target.string(), ::getpid());
  int number = 0;
  try {
    number = write_whole(draft, "wbxe", produce);
  } catch (...) {
    fs::remove(draft, error);
    throw;
  }
  if (const auto old = fs::status(target, error); fs::exists(old)) fs::permissions(draft, old.permissions(), error);
  if (number == 0 && std::rename(draft.c_str(), target.c_str()) != 0) number = errno;
  if (number != 0) fs::remove(draft, error);
  return number;
}

}  // namespace

std::string read_file(const fs::path& path, std::size_t max_bytes) {
  const File file(std::fopen(path.c_str(), "rbe"));
  if (!file) fail("cannot read {}: {}", path.string(), std::strerror(errno));
  std::string content;
  std::array<char, 16384> block;
  while (const auto size = std::fread(block.data(), 1, block.size(), file.get())) {
    content.append(block.data(), size);
    if (content.size() > max_bytes) fail("{} is larger than the limit of {} bytes", path.string(), max_bytes);
  }
  if (std::ferror(file.get()) != 0) fail("cannot read {}: {}", path.string(), std::strerror(errno));
  return content;
}

void write_file(const fs::path& path, std::string_view content) {
  stream_file(path, [&](const Sink& sink) { sink(content); });
}

void stream_file(const fs::path& path, const Producer& produce) {
  std::error_code ignored;
  // A device or pipe, such as /dev/stdout, must be written to, not replaced.
  const int error = fs::is_other(path, ignored) ? write_whole(path, "wbe", produce) : replace_whole(path, produce);
  if (error != 0) fail("cannot write {}: {}", path.string(), std::strerror(error));
}

ScratchFolder::ScratchFolder() {
  std::string name = (fs::temp_directory_path() / "vuln-check.XXXXXX").string();
  if (::mkdtemp(name.data()) == nullptr) fail("cannot make a folder like {}: {}", name, std::strerror(errno));
  path_ = name;
}

ScratchFolder::~ScratchFolder() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

}  // namespace vulncheck::bytes
