#include "vulncheck/assurance/sites.hpp"

#include <algorithm>
#include <array>
#include <cctype>
#include <map>
#include <nlohmann/json.hpp>
#include <span>

#include "vulncheck/bytes/error.hpp"
#include "vulncheck/bytes/file.hpp"
#include "vulncheck/bytes/text.hpp"
#include "vulncheck/process/child.hpp"

namespace vulncheck::embedded {
std::span<const bytes::EmbeddedFile> fixture_sources();
}

namespace vulncheck::assurance {
namespace {

namespace fs = std::filesystem;

constexpr std::array kinds{"refuse",         "decline",   "fail_connection", "fail_stream",
                           "fail_websocket", "fail_call", "hang_up"};

bool is_name_char(char octet) { return std::isalnum(static_cast<unsigned char>(octet)) != 0 || octet == '_'; }

/// The length of the comment or literal that starts at `at`, or 0.
std::size_t non_code_at(std::string_view source, std::size_t at) {
  const auto rest = source.substr(at);
  const auto through = [&](std::string_view end) {
    return std::min(rest.find(end, 2), rest.size() - end.size()) + end.size();
  };
  if (rest.starts_with("//")) return through("\n");
  if (rest.starts_with("/*")) return through("*/");
  if (rest.starts_with("R\"(")) return through(")\"");
  const bool separates_digits = at > 0 && is_name_char(source[at - 1]);
  if (rest[0] != '"' && (rest[0] != '\'' || separates_digits)) return 0;
  std::size_t end = 1;
  while (end < rest.size() && rest[end] != rest[0]) end += rest[end] == '\\' ? 2 : 1;
  return std::min(end + 1, rest.size());
}

/// The source with its comments and literals blanked, so that every offset and line stays.
std::string code_of(std::string_view source) {
  std::string code(source);
  for (std::size_t at = 0; at < source.size();) {
    const auto size = non_code_at(source, at);
    std::replace_if(code.begin() + at, code.begin() + at + size, [](char octet) { return octet != '\n'; }, ' ');
    at += std::max<std::size_t>(size, 1);
  }
  return code;
}

std::size_t closing_bracket(std::string_view code, std::size_t opening) {
  int depth = 0;
  for (auto at = opening; at < code.size(); ++at) {
    if (code[at] == '(') ++depth;
    if (code[at] == ')' && --depth == 0) return at;
  }
  return code.size() - 1;
}

std::vector<fs::path> files_in(const fs::path& objects, std::string_view extension) {
  std::vector<fs::path> files;
  std::error_code missing;
  for (const auto& entry : fs::recursive_directory_iterator(objects, missing)) {
    if (entry.path().extension() == extension) files.push_back(entry.path());
  }
  std::sort(files.begin(), files.end());
  return files;
}

}  // namespace

std::vector<Site> sites_in(std::string_view module, std::string_view source) {
  const auto code = code_of(source);
  const auto line_at = [&](std::size_t at) -> std::size_t {
    return 1 + std::count(code.begin(), code.begin() + at, '\n');
  };
  std::vector<Site> sites;
  for (auto opening = code.find('('); opening != std::string::npos; opening = code.find('(', opening + 1)) {
    auto start = opening;
    while (start > 0 && is_name_char(code[start - 1])) --start;
    auto name = code.substr(start, opening - start);
    if (std::find(kinds.begin(), kinds.end(), name) == kinds.end()) continue;
    const auto closing = closing_bracket(code, opening);
    sites.push_back({.module = std::string(module),
                     .line = line_at(start),
                     .last_line = line_at(closing),
                     .kind = std::move(name),
                     .call = bytes::join(bytes::split(source.substr(start, closing + 1 - start), '\n'), " ")});
  }
  return sites;
}

std::vector<Site> fixture_sites() {
  std::vector<Site> sites;
  for (const auto& file : embedded::fixture_sources()) {
    if (file.name == "defence.cpp") continue;  // where the functions are defined
    const auto found = sites_in(file.name, file.text);
    sites.insert(sites.end(), found.begin(), found.end());
  }
  return sites;
}

void count_hits(std::vector<Site>& sites, std::string_view log) {
  std::map<std::string, Site*> by_place;
  for (auto& site : sites) {
    for (auto line = site.line; line <= site.last_line; ++line) {
      const auto place = fmt::format("{}:{}", site.module, line);
      if (!by_place.emplace(place, &site).second) fail("{} holds two rejections; give each its own line", place);
    }
  }
  for (const auto& place : bytes::split(log, '\n')) {
    const auto found = by_place.find(place);
    if (found == by_place.end()) fail("the fixture rejected at {}, where its source shows no site", place);
    ++found->second->hits;
  }
}

void Share::add(bool was_reached) { *this += {was_reached ? 1U : 0U, 1}; }

Share& Share::operator+=(const Share& other) {
  reached += other.reached;
  total += other.total;
  return *this;
}

std::string Share::text() const {
  if (total == 0) return "none";
  const auto tenths = 1000 * reached / total;  // rounded down, so that 100.0% means all
  return fmt::format("{} of {} ({}.{}%)", reached, total, tenths / 10, tenths % 10);
}

Coverage parse_coverage(std::string_view gcov_json) {
  try {
    const auto report = nlohmann::json::parse(gcov_json);
    // The counts of x.cpp are in x.cpp.gcda, together with those of every header that it includes.
    Coverage coverage{.module = fs::path(report.at("data_file").get<std::string>()).stem()};
    for (const auto& file : report.at("files")) {
      if (fs::path(file.at("file").get<std::string>()).filename() != coverage.module) continue;
      // A line with a lambda or a template is listed once for each function on it.
      std::map<int, bool> executed;
      for (const auto& line : file.at("lines")) {
        executed[line.at("line_number").get<int>()] |= line.at("count") > 0;
        const auto& branches = line.at("branches");
        for (std::size_t index = 0; index < branches.size(); ++index) {
          // A call that can throw is listed as a pair: the return, then the throw. Neither is a decision.
          const bool is_call = branches[index].at("throw") == true ||
                               (index + 1 < branches.size() && branches[index + 1].at("throw") == true);
          if (!is_call) coverage.branches.add(branches[index].at("count") > 0);
        }
      }
      for (const auto& [number, reached] : executed) coverage.lines.add(reached);
    }
    return coverage;
  } catch (const nlohmann::json::exception& error) {
    fail("cannot read the output of gcov: {}", error.what());
  }
}

void clear_coverage(const fs::path& objects) {
  if (files_in(objects, ".gcno").empty()) {
    fail("{} has no .gcno files; build with `cmake --preset coverage` and run that binary", objects.string());
  }
  for (const auto& file : files_in(objects, ".gcda")) fs::remove(file);
}

net::Task<std::vector<Coverage>> read_coverage(fs::path objects) {
  const auto counts = files_in(objects, ".gcda");
  if (counts.empty()) fail("the fixture left no counts in {}; run the binary of that build", objects.string());
  process::Command command{.argv = {"gcov", "--json-format", "--stdout", "--branch-probabilities"},
                           .output_limit = 256U << 20U};
  command.argv.insert(command.argv.end(), counts.begin(), counts.end());
  process::Child gcov(std::move(command));
  const auto deadline = net::after(net::Seconds(120));
  const auto exit = co_await gcov.wait(deadline);
  if (!exit || !exit->clean()) fail("gcov {}: {}", exit ? exit->text() : "did not finish", gcov.err().text);
  std::vector<Coverage> modules;
  for (const auto& line : bytes::split(gcov.out().text, '\n')) modules.push_back(parse_coverage(line));
  co_return modules;
}

}  // namespace vulncheck::assurance
