// An execution to JSON and back. docs/schemas/execution.schema.json describes the format.
#include <nlohmann/json.hpp>

#include "vulncheck/adapter/execution.hpp"
#include "vulncheck/adapter/json.hpp"
#include "vulncheck/bytes/notation.hpp"

namespace vulncheck::adapter {
namespace {

constexpr std::array fault_kinds{RowFault::malformed, RowFault::unknown, RowFault::duplicate};
constexpr std::array result_lists{"failures", "missing", "unsupported", "passes"};

/// The members of a record that are plain text.
constexpr std::array<std::pair<const char*, std::string CaseResult::*>, 9> text_members{{
    {"check", &CaseResult::check},
    {"title", &CaseResult::title},
    {"outcome", &CaseResult::outcome},
    {"reason", &CaseResult::reason},
    {"stimulus", &CaseResult::stimulus},
    {"expected", &CaseResult::expected},
    {"actual", &CaseResult::actual},
    {"rationale", &CaseResult::rationale},
    {"known", &CaseResult::known},
}};

const char* list_of(Status status) {
  if (status == Status::passed) return "passes";
  if (status == Status::missing) return "missing";
  return status == Status::unsupported ? "unsupported" : "failures";
}

Json result_json(const CaseResult& result) {
  Json record = Json::object();
  record["case_id"] = result.id;
  record["requirement"] = name_of(result.requirement);
  record["status"] = name_of(result.status);
  if (result.elapsed_ms) record["elapsed_ms"] = *result.elapsed_ms;
  // A pass without evidence of its own has nothing that the manifest lacks.
  if (result.status == Status::passed && result.evidence.empty()) return record;
  for (const auto& [key, text] : text_members) {
    if (!(result.*text).empty()) record[key] = result.*text;
  }
  record["severity"] = name_of(result.severity);
  record["tags"] = result.tags;
  record["references"] = references_json(result.refs);
  if (!result.evidence.empty()) record["observation"] = parse_json(result.evidence);
  return record;
}

Json process_json(const ProcessLog& log) {
  Json process{{"command", log.command},      {"succeeded", log.problem.empty()},
               {"problem", log.problem},      {"timed_out", log.timed_out},
               {"exit_code", nullptr},        {"signal", nullptr},
               {"stderr", log.standard_error}};
  if (log.exit && log.exit->signal == 0) process["exit_code"] = log.exit->code;
  if (log.exit && log.exit->signal != 0) process["signal"] = log.exit->signal;
  return process;
}

Json counts_json(const Execution& execution) {
  Json counts{{"total", execution.results.size()}};
  for (const auto& status : names_of<Status>()) counts[status] = count(execution, *named<Status>(status));
  for (const auto fault : fault_kinds) counts[name_of(fault)] = count(execution, fault);
  counts["supported"] =
      execution.results.size() - count(execution, Status::unsupported) - count(execution, Status::missing);
  counts["known"] = std::ranges::count_if(execution.results, [](const auto& result) { return !result.known.empty(); });
  return counts;
}

/// What a report and a benchmark entry have in common.
Json totals_json(const Execution& execution) {
  Json totals{{"name", execution.name}, {"counts", counts_json(execution)}, {"latency_ms", nullptr}};
  totals["scores"] = Json::object();
  for (const auto& score : scores_of(execution)) {
    totals["scores"][name_of(score.requirement)] = {
        {"passed", score.passed}, {"observed", score.observed}, {"total", score.total}};
  }
  const auto latencies = latencies_of(execution);
  for (std::size_t index = 0; index < latencies.size(); ++index) {
    const int percent = percentiles.at(index);
    totals["latency_ms"][percent == 100 ? "max" : fmt::format("p{}", percent)] = latencies[index];
  }
  return totals;
}

template <typename Enum>
Enum enum_in(const Json& object, const std::string& key) {
  const auto& text = text_in(object, key);
  if (const auto value = named<Enum>(text)) return *value;
  fail("{} is '{}', not one of {}", key, bytes::excerpt(text, 100), bytes::join(names_of<Enum>(), ", "));
}

CaseResult result_in(const Json& record) {
  CaseResult result{.id = text_in(record, "case_id"),
                    .requirement = enum_in<Level>(record, "requirement"),
                    .tags = record.value("tags", std::vector<std::string>{}),
                    .status = enum_in<Status>(record, "status")};
  for (const auto& [key, text] : text_members) result.*text = record.value(key, "");
  if (record.contains("severity")) result.severity = enum_in<Severity>(record, "severity");
  if (record.contains("references")) result.refs = refs_in(record["references"]);
  if (record.contains("elapsed_ms")) result.elapsed_ms = record["elapsed_ms"].get<double>();
  if (record.contains("observation")) result.evidence = json_text(record["observation"], true);
  return result;
}

ProcessLog process_in(const Json& record) {
  ProcessLog log{.command = record.at("command").get<std::vector<std::string>>(),
                 .timed_out = record.at("timed_out").get<bool>(),
                 .problem = text_in(record, "problem"),
                 .standard_error = text_in(record, "stderr")};
  if (!record.at("exit_code").is_null()) log.exit = process::Exit{.code = record["exit_code"].get<int>()};
  if (!record.at("signal").is_null()) log.exit = process::Exit{.signal = record["signal"].get<int>()};
  return log;
}

/// Keeps `place` at the member being read, for the message if it is wrong.
Execution execution_in(const Json& report, std::string& place) {
  Execution execution{.kind = enum_in<ReportKind>(report, "schema"),
                      .name = text_in(report, "name"),
                      .profile = text_in(report, "profile"),
                      .selected_tags = report.at("selected_tags").get<std::vector<std::string>>(),
                      .started = text_in(report, "started"),
                      .elapsed_ms = report.at("elapsed_ms").get<double>(),
                      .require_all = report.at("require_all").get<bool>()};
  const auto each = [&](const char* list, const std::function<void(const Json&)>& take) {
    place.clear();
    if (!report.at(list).is_array()) fail("{} must be a list", list);
    for (std::size_t index = 0; const auto& record : report[list]) {
      place = fmt::format("{}[{}]: ", list, index++);
      take(record);
    }
  };
  for (const char* list : result_lists) {
    each(list, [&](const Json& record) { execution.results.push_back(result_in(record)); });
  }
  each("row_problems", [&](const Json& record) {
    execution.problems.push_back({.fault = enum_in<RowFault>(record, "kind"),
                                  .line = record.at("line").get<std::size_t>(),
                                  .case_id = text_in(record, "case_id"),
                                  .reason = text_in(record, "reason"),
                                  .text = text_in(record, "text")});
  });
  place = "counts: ";
  for (const auto fault : fault_kinds) {
    report.at("counts").at(name_of(fault)).get_to(execution.fault_counts.at(static_cast<std::size_t>(fault)));
  }
  place = "process: ";
  if (!report.at("process").is_null()) execution.process = process_in(report["process"]);
  return execution;
}

}  // namespace

std::string to_json(const Execution& execution) {
  Json report = totals_json(execution);
  report["schema"] = name_of(execution.kind);
  report["profile"] = execution.profile;
  report["selected_tags"] = execution.selected_tags;
  report["started"] = execution.started;
  report["elapsed_ms"] = execution.elapsed_ms;
  report["require_all"] = execution.require_all;
  report["ok"] = succeeded(execution);
  report["process"] = execution.process ? process_json(*execution.process) : Json();
  for (const char* list : result_lists) report[list] = Json::array();
  for (const auto& result : execution.results) report[list_of(result.status)].push_back(result_json(result));
  report["row_problems"] = Json::array();
  for (const auto& problem : execution.problems) {
    report["row_problems"].push_back({{"kind", name_of(problem.fault)},
                                      {"line", problem.line},
                                      {"case_id", problem.case_id},
                                      {"reason", problem.reason},
                                      {"text", problem.text}});
  }
  return json_text(report);
}

Execution execution_from_json(std::string_view text, const std::string& source) {
  std::string place;
  try {
    return execution_in(parse_json(text), place);
  } catch (const std::exception& error) {
    fail("{} is not an execution report: {}{}", source, place, error.what());
  }
}

std::string benchmark_json(const std::vector<Execution>& executions) {
  Json runs = Json::array();
  for (const auto& execution : executions) runs.push_back(totals_json(execution));
  return json_text({{"schema", "httnope-benchmark-v1"}, {"runs", std::move(runs)}});
}

}  // namespace vulncheck::adapter
