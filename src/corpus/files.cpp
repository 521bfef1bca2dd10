#include "vulncheck/corpus/files.hpp"

#include <cstdlib>
#include <set>
#include <span>

#include "vulncheck/bytes/file.hpp"

namespace vulncheck::embedded {
std::span<const bytes::EmbeddedFile> case_files();
}

namespace vulncheck::corpus {
namespace {

namespace fs = std::filesystem;
using tomlfile::Value;

std::set<fs::path> files_at(const std::string& path) {
  if (!fs::exists(path)) fail("there is no folder of cases at {}", path);
  if (!fs::is_directory(path)) return {path};
  std::set<fs::path> files;
  for (const auto& entry : fs::recursive_directory_iterator(path)) {
    const auto name = bytes::lower(entry.path().filename().string());
    if (name.ends_with(".toml") && !name.starts_with('.') && name != "vuln-check.toml") files.insert(entry.path());
  }
  if (files.empty()) fail("there is no .toml file under {}", path);
  return files;
}

}  // namespace

std::vector<Value> built_in_documents(const FileFilter& wanted) {
  std::vector<Value> documents;
  if (const char* folder = std::getenv("VULN_CHECK_CASES")) {
    for (const auto& file : files_at(folder)) {
      if (wanted(file.lexically_relative(folder).string())) documents.push_back(tomlfile::load(file));
    }
    return documents;
  }
  for (const auto& [name, packed] : embedded::case_files()) {
    if (wanted(name)) documents.push_back(tomlfile::unpack(packed, fmt::format("src/cases/{}", name)));
  }
  return documents;
}

std::vector<Value> documents_at(const std::string& path) {
  std::vector<Value> documents;
  for (const auto& file : files_at(path)) documents.push_back(tomlfile::load(file));
  return documents;
}

bool is_server_file(std::string_view name) { return !name.starts_with("client/") && !name.starts_with("profiles/"); }

}  // namespace vulncheck::corpus
