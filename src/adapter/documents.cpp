// An execution as an HTML page, and as markdown whose chunks can be read one at a time.
// Any text may come from an adapter or a file, so all of it is made printable and escaped.
#include <algorithm>
#include <kainjow/mustache.hpp>
#include <map>
#include <span>

#include "vulncheck/adapter/execution.hpp"
#include "vulncheck/bytes/file.hpp"
#include "vulncheck/bytes/notation.hpp"
#include "vulncheck/model/transcript.hpp"

namespace vulncheck::embedded {
std::span<const bytes::EmbeddedFile> execution_page();
}

namespace vulncheck::adapter {
namespace {

using bytes::printable;
using PageValue = kainjow::mustache::data;
using PageList = kainjow::mustache::list;
using PageObject = kainjow::mustache::object;
using Failures = std::vector<const CaseResult*>;

constexpr std::size_t ids_per_chunk = 100;
constexpr std::size_t shown_log = 16U << 10U;

/// Printable, with its line breaks kept.
std::string printable_lines(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    const auto line = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(line.size() + 1, text.size()));
    result += printable(line) + (text.empty() ? "" : "\n");
  }
  return result;
}

std::string result_of(const Execution& execution) { return succeeded(execution) ? "Passed" : "Failed"; }

std::string scope_of(const Execution& execution) {
  return execution.selected_tags.empty() ? "all cases" : "tags: " + bytes::join(execution.selected_tags, " and ");
}

std::string latency_of(const Execution& execution) {
  const auto times = latencies_of(execution);
  if (times.empty()) return "no timings";
  return fmt::format("median {:.1f} ms, slowest {:.1f} ms", times.front(), times.back());
}

Fields facts_of(const CaseResult& result) {
  return {{"Stimulus", result.stimulus}, {"Expected behavior", result.expected}, {"Actual behavior", result.actual}};
}

std::vector<std::string> omitted(const Execution& execution, Status status) {
  std::vector<std::string> lines;
  for (const auto& result : execution.results) {
    if (result.status == status) lines.push_back(result.id + (result.actual.empty() ? "" : ": " + result.actual));
  }
  return lines;
}

std::string describe(const RowProblem& problem) {
  return fmt::format("line {}, {}: {}\n{}", problem.line, name_of(problem.fault), problem.reason, problem.text);
}

std::string describe(const ProcessLog& log) {
  std::string command;
  for (const auto& word : log.command) command += bytes::shell_word(word) + " ";
  const auto& errors = log.standard_error;
  return fmt::format("{}\n{}\n{}", bytes::trim(command), log.problem.empty() ? "succeeded" : log.problem,
                     errors.substr(errors.size() - std::min(errors.size(), shown_log)));
}

/// A mustache section is shown for an empty string too.
PageValue if_any(std::string_view text) { return text.empty() ? PageValue(false) : PageValue(printable(text)); }

PageValue check_values(const Failures& failures) {
  const CaseResult& first = *failures.front();
  PageList refs;
  for (const auto& ref : first.refs)
    refs.emplace_back(PageObject{{"ref", printable(ref)}, {"link", if_any(link_of(ref))}});
  PageList cases;
  for (const CaseResult* result : failures) {
    PageList facts;
    for (const auto& [label, text] : facts_of(*result)) {
      facts.emplace_back(PageObject{{"label", label}, {"text", printable_lines(text)}});
    }
    cases.emplace_back(PageObject{{"id", printable(result->id)},
                                  {"first", result == &first},
                                  {"reason", printable(result->reason)},
                                  {"known", if_any(result->known)},
                                  {"facts", facts}});
  }
  const auto about = fmt::format("{}{}{}", name_of(first.requirement),
                                 failures.size() > 1 ? fmt::format(", {} cases", failures.size()) : "",
                                 first.known.empty() ? "" : ", known");
  return PageObject{{"check", printable(first.check.empty() ? first.id : first.check)},
                    {"title", printable(first.title)},
                    {"about", about},
                    {"rationale", printable(first.rationale)},
                    {"refs", refs},
                    {"cases", cases}};
}

PageList checks_of(const Execution& execution) {
  std::map<std::string, std::size_t> places;
  std::vector<Failures> groups;
  for (const CaseResult* result : failures_of(execution)) {
    const auto [place, added] = places.try_emplace(result->check.empty() ? result->id : result->check, groups.size());
    if (added) groups.emplace_back();
    groups[place->second].push_back(result);
  }
  PageList checks;
  for (const auto& group : groups) checks.push_back(check_values(group));
  return checks;
}

PageList lists_of(const Execution& execution) {
  PageList lists;
  const auto add = [&](const char* heading, const std::string& label, const std::vector<std::string>& lines) {
    if (lines.empty()) return;
    lists.emplace_back(
        PageObject{{"heading", heading}, {"label", label}, {"text", printable_lines(bytes::join(lines, "\n"))}});
  };
  std::vector<std::string> problems;
  problems.reserve(execution.problems.size());
  for (const auto& problem : execution.problems) problems.push_back(describe(problem));
  add("Invalid observations", fmt::format("{} shown", problems.size()), problems);
  for (const auto& [heading, status] : {std::pair{"Missing", Status::missing}, {"Unsupported", Status::unsupported}}) {
    add(heading, fmt::format("{} of the cases", count(execution, status)), omitted(execution, status));
  }
  if (execution.process) add("Process", "Command, ending and standard error", {describe(*execution.process)});
  return lists;
}

/// One line of markdown that shows the text as it is.
std::string prose(std::string_view text) {
  std::string escaped;
  for (const char letter : printable(text)) {
    if (std::string_view(R"(\`*_[]<>&|#~$)").find(letter) != std::string_view::npos) escaped += '\\';
    escaped += letter;
  }
  return escaped;
}

/// A code block that the text cannot end, and in which nothing reads as a delimiter.
std::string fenced(std::string_view text) {
  const auto inside = bytes::replace_all(printable_lines(text), "HTTNOPE_", "HTTNOPE\\x5f");
  std::size_t longest = 2;
  std::size_t run = 0;
  for (const char letter : inside) {
    run = letter == '`' ? run + 1 : 0;
    longest = std::max(longest, run);
  }
  return fmt::format("{0}text\n{1}\n{0}\n", std::string(longest + 1, '`'), inside);
}

std::string links_of(const std::vector<std::string>& refs) {
  std::vector<std::string> links;
  for (const auto& ref : refs) {
    const auto link = link_of(ref);
    const bool plain = !link.empty() && link == printable(link) &&
                       link.find_first_of(" <>()\\`") == std::string::npos && !bytes::contains(link, "HTTNOPE_");
    links.push_back(plain ? fmt::format("[{}]({})", prose(ref), link) : prose(ref));
  }
  return bytes::join(links, ", ");
}

std::string failure_markdown(const Execution& execution, const CaseResult& result) {
  auto text =
      fmt::format("## {}: {}\n\n- Subject: {}\n- Case ID: {}\n- Status: {}\n- Requirement: {}\n- References: {}\n",
                  prose(result.id), prose(result.title), prose(execution.name), prose(result.id),
                  name_of(result.status), name_of(result.requirement), links_of(result.refs));
  if (!result.known.empty()) text += fmt::format("- Known issue: {}\n", prose(result.known));
  text += "\n### Failure reason\n\n" + fenced(result.reason);
  for (const auto& [label, fact] : facts_of(result)) text += fmt::format("\n### {}\n\n{}", label, fenced(fact));
  return text + fmt::format("\n### Rationale\n\n{}\n", prose(bytes::trim(result.rationale)));
}

}  // namespace

std::string to_html(const Execution& execution) {
  PageList scores;
  for (const auto& score : scores_of(execution)) {
    scores.emplace_back(PageObject{{"requirement", name_of(score.requirement)},
                                   {"passed", std::to_string(score.passed)},
                                   {"observed", std::to_string(score.observed)},
                                   {"total", std::to_string(score.total)}});
  }
  const auto checks = checks_of(execution);
  const PageObject page{{"name", printable(execution.name)},
                        {"profile", printable(execution.profile)},
                        {"result", result_of(execution)},
                        {"summary", summary(execution)},
                        {"scope", printable(scope_of(execution))},
                        {"started", printable(execution.started)},
                        {"latency", latency_of(execution)},
                        {"problem", if_any(execution.process ? execution.process->problem : "")},
                        {"scores", scores},
                        {"any_checks", !checks.empty()},
                        {"checks", checks},
                        {"lists", lists_of(execution)}};
  return kainjow::mustache::mustache(std::string(embedded::execution_page().front().text)).render(PageValue(page));
}

std::string to_markdown(const Execution& execution) {
  auto text = fmt::format(
      "<!-- HTTNOPE_REPORT_BEGIN -->\n# {}: {}\n\n- Profile: {}\n- Scope: {}\n- Started: {}\n- Result: {}\n"
      "- Latency: {}\n\n| Requirement | Passed | Observed | Cases |\n|---|---|---|---|\n",
      prose(execution.name), result_of(execution), prose(execution.profile), prose(scope_of(execution)),
      prose(execution.started), summary(execution), latency_of(execution));
  for (const auto& score : scores_of(execution)) {
    text +=
        fmt::format("| {} | {} | {} | {} |\n", name_of(score.requirement), score.passed, score.observed, score.total);
  }
  auto chunk = [&text, number = 0](std::string_view kind, const std::string& content) mutable {
    text += fmt::format("\n<!-- HTTNOPE_CHUNK_BEGIN {0} {1} -->\n{2}<!-- HTTNOPE_CHUNK_END {0} {1} -->\n", ++number,
                        kind, content);
  };
  const auto block = [&](std::string_view heading, const std::string& content) {
    return fmt::format("## {}: {}\n\n{}", prose(execution.name), heading, fenced(content));
  };
  for (const CaseResult* result : failures_of(execution)) chunk("failure", failure_markdown(execution, *result));
  for (const auto& problem : execution.problems) {
    chunk("invalid-observation", block("invalid observation", describe(problem)));
  }
  for (const auto status : {Status::missing, Status::unsupported}) {
    const auto lines = omitted(execution, status);
    for (std::size_t from = 0; from < lines.size(); from += ids_per_chunk) {
      const auto to = std::min(from + ids_per_chunk, lines.size());
      const auto heading = fmt::format("{} cases {} to {} of {}", name_of(status), from + 1, to, lines.size());
      chunk("omitted-cases", block(heading, bytes::join({lines.begin() + from, lines.begin() + to}, "\n")));
    }
  }
  if (execution.process) chunk("process-log", block("process log", describe(*execution.process)));
  return text + "\n<!-- HTTNOPE_REPORT_END -->\n";
}

}  // namespace vulncheck::adapter
