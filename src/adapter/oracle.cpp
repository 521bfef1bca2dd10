// Whether what a client reported is among a case's allowed outcomes, and a case in words.
#include <algorithm>

#include "vulncheck/adapter/client_case.hpp"

namespace vulncheck::adapter {
namespace {

using Kind = ScriptStep::Kind;

using Values = std::vector<std::string>;
using Difference = std::optional<std::string>;

std::string in_quotes(std::string_view bytes) { return "'" + bytes::excerpt(bytes, 100) + "'"; }

std::string in_quotes(const Values& values) {
  std::string text;
  for (const auto& value : values) text += (text.empty() ? "" : " and ") + in_quotes(value);
  return text.substr(0, 400);
}

/// Many APIs give each octet as the character with that number, which loses nothing.
std::string latin1_in_utf8(std::string_view bytes) {
  std::string text;
  for (const unsigned char octet : bytes) {
    if (octet >= 0x80) text += static_cast<char>(0xc0U | octet >> 6U);
    text += static_cast<char>(octet < 0x80 ? octet : octet & 0xbfU);
  }
  return text;
}

bool same_value(const std::string& seen, const std::string& wanted) {
  return seen == wanted || seen == latin1_in_utf8(wanted);
}

/// Not bytes::split, which would trim a CR or LF that the client has left in the value.
std::string with_single_spaces(std::string_view value) {
  std::string text;
  for (const char octet : value) {
    const bool space = octet == ' ' || octet == '\t';
    if (!space || (!text.empty() && text.back() != ' ')) text += space ? ' ' : octet;
  }
  if (text.ends_with(' ')) text.pop_back();
  return text;
}

Values values_of(const Fields& fields, std::string_view name, bool any_spaces) {
  Values values;
  for (const auto& [field, value] : fields) {
    if (bytes::same_ignoring_case(field, name)) values.push_back(any_spaces ? with_single_spaces(value) : value);
  }
  return values;
}

/// RFC 9110 section 5.3 lets a recipient join lines with a comma and optional whitespace.
bool same_combined(const Values& seen, const Values& wanted) {
  const auto joined = bytes::join(seen, ", ");
  return !seen.empty() &&
         (same_value(joined, bytes::join(wanted, ", ")) || same_value(joined, bytes::join(wanted, ",")));
}

Difference differs(const FieldRules& rules, const Fields& fields, std::string_view section, bool any_spaces) {
  const auto wrong = [&](const std::string& name, const Values& seen, const std::string& wanted) {
    return fmt::format("the {} {} is {}; it should be {}", section, bytes::excerpt(name, 100),
                       seen.empty() ? "absent" : in_quotes(seen), wanted);
  };
  for (const auto& [name, wanted] : rules.combined) {
    const auto seen = values_of(fields, name, any_spaces);
    if (!same_combined(seen, wanted)) return wrong(name, seen, in_quotes(wanted));
  }
  for (const auto& [name, wanted] : rules.exact) {
    const auto seen = values_of(fields, name, any_spaces);
    if (!std::ranges::equal(seen, wanted, same_value)) return wrong(name, seen, in_quotes(wanted));
  }
  for (const auto& name : rules.absent) {
    if (const auto seen = values_of(fields, name, false); !seen.empty()) return wrong(name, seen, "absent");
  }
  return std::nullopt;
}

std::string statuses_of(const ExpectedResponse& wanted) {
  std::string text;
  for (const int status : wanted.statuses) text += fmt::format("{}{}", text.empty() ? "" : " or ", status);
  return text;
}

Difference differs(const ExpectedResponse& wanted, const SeenResponse& seen) {
  if (std::ranges::count(wanted.statuses, seen.status) == 0) {
    return fmt::format("the status is {}; it should be {}", seen.status, statuses_of(wanted));
  }
  if (wanted.body && seen.body != *wanted.body) {
    return fmt::format("the body is {}; it should be {}", in_quotes(seen.body), in_quotes(*wanted.body));
  }
  if (!seen.body.starts_with(wanted.body_starts)) {
    return fmt::format("the body is {}; it should start with {}", in_quotes(seen.body), in_quotes(wanted.body_starts));
  }
  if (auto difference = differs(wanted.headers, seen.headers, "header", wanted.any_spaces)) return difference;
  return differs(wanted.trailers, seen.trailers, "trailer", wanted.any_spaces);
}

Difference differs(const std::vector<ExpectedResponse>& wanted, const std::vector<SeenResponse>& seen) {
  if (seen.size() != wanted.size()) {
    return fmt::format("the number of responses is {}; it should be {}, one final response for each request path",
                       seen.size(), wanted.size());
  }
  for (std::size_t index = 0; index < seen.size(); ++index) {
    const auto difference = differs(wanted[index], seen[index]);
    if (difference) return (seen.size() > 1 ? fmt::format("in response {} ", index + 1) : "") + *difference;
  }
  return std::nullopt;
}

std::string describe(const FieldRules& rules, std::string_view section) {
  std::string text;
  for (const auto* list : {&rules.combined, &rules.exact}) {
    for (const auto& [name, values] : *list) {
      text += fmt::format(", {} {}: {}", section, bytes::to_notation(name), in_quotes(values));
    }
  }
  for (const auto& name : rules.absent) text += fmt::format(", no {} {}", section, bytes::to_notation(name));
  return text;
}

std::string describe(const ExpectedResponse& wanted) {
  auto text = "status " + statuses_of(wanted);
  if (wanted.body) text += ", body " + in_quotes(*wanted.body);
  if (!wanted.body_starts.empty()) text += ", body starting " + in_quotes(wanted.body_starts);
  return text + describe(wanted.headers, "header") + describe(wanted.trailers, "trailer");
}

std::string describe(const ScriptStep& step) {
  switch (step.kind) {
    case Kind::pause:
      return fmt::format("[pause for {} ms]", step.delay_ms);
    case Kind::await_read:
      return "[wait until that is read]";
    case Kind::await_request:
      return "[wait for another request on this connection]";
    case Kind::close:
      return "[close]";
    case Kind::reset:
      return "[reset]";
    case Kind::write:
      break;
  }
  const auto data = bytes::excerpt(step.data, 1000);
  return step.pieces.empty() ? data : fmt::format("[in {} pieces] {}", step.pieces.size(), data);
}

}  // namespace

std::string describe_script(const ClientCase& item) {
  auto text = fmt::format("[to {} {}{}]", item.method, item.path(), item.probe ? ", followed by GET /probe" : "");
  for (const auto& step : item.script) text += "\n" + describe(step);
  return text;
}

std::string describe_outcomes(const ClientCase& item) {
  Values outcomes;
  for (const auto& sequence : item.sequences) {
    Values responses;
    for (const auto& response : sequence) responses.push_back(describe(response));
    outcomes.push_back(bytes::join(responses, "; then "));
  }
  if (item.allows_error) outcomes.emplace_back("an error");
  if (item.allows_timeout) outcomes.emplace_back("a timeout");
  if (!item.refusable_with.empty()) outcomes.push_back(fmt::format("an error, if {} gave one", item.refusable_with));
  return bytes::join(outcomes, "\nor ");
}

std::optional<std::string> mismatch(const ClientCase& item, const std::vector<SeenResponse>& seen) {
  if (item.sequences.empty()) return "the client reported a response; it should have failed";
  if (std::ranges::any_of(item.sequences, [&](const auto& wanted) { return !differs(wanted, seen); })) {
    return std::nullopt;
  }
  return *differs(item.sequences.front(), seen) + (item.allows_error ? ", or the client should have failed" : "") +
         (item.sequences.size() > 1 ? " (no other allowed response fits either)" : "");
}

}  // namespace vulncheck::adapter
