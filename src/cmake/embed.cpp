// The build's own tool behind vulncheck_embed: writes files, named relative to a folder, as a C++ table.
// usage: embed OUTPUT SYMBOL text|packed FOLDER FILE...
#include <cstdio>
#include <span>

#include "vulncheck/bytes/file.hpp"
#include "vulncheck/tomlfile/value.hpp"

namespace {

using namespace vulncheck;

std::string literal(std::string_view content) {
  std::string text = "\"";
  for (const char one : content) {
    const bool plain = one >= ' ' && one <= '~' && one != '"' && one != '\\' && one != '?';
    text += plain ? std::string(1, one) : fmt::format("\\{:03o}", static_cast<unsigned char>(one));
  }
  return text + "\"sv";
}

void embed(std::span<const std::string> words) {
  constexpr std::size_t first_file = 4;
  if (words.size() <= first_file) fail("usage: embed OUTPUT SYMBOL text|packed FOLDER FILE...");
  std::string table;
  for (const auto& file : words.subspan(first_file)) {
    const auto content =
        words[2] == "packed" ? tomlfile::pack(tomlfile::load(file)) : bytes::read_file(file, tomlfile::max_file_size);
    const auto name = std::filesystem::path(file).lexically_relative(words[3]);
    table += fmt::format("{{{}, {}}},\n", literal(name.string()), literal(content));
  }
  bytes::write_file(words[0], fmt::format(R"(#include <span>
#include <vulncheck/bytes/file.hpp>
namespace vulncheck::embedded {{
std::span<const bytes::EmbeddedFile> {}() {{
using namespace std::string_view_literals;
static constexpr bytes::EmbeddedFile files[] = {{
{}}};
return files;
}}
}}
)",
                                          words[1], table));
}

}  // namespace

int main(int argc, char** argv) {
  try {
    embed(std::vector<std::string>(argv + 1, argv + argc));
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
