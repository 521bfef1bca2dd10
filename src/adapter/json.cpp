// The shared JSON forms, and the reader of observation lines.
#include "vulncheck/adapter/json.hpp"

#include <nlohmann/json.hpp>

#include <cmath>
#include <unordered_map>
#include <unordered_set>

#include "vulncheck/adapter/harness.hpp"
#include "vulncheck/bytes/notation.hpp"

namespace vulncheck::adapter {
namespace {

constexpr int max_depth = 64;
constexpr std::size_t max_line = 16U << 20U;
constexpr std::size_t max_malformed = 10'000;

/// Copying and printing a value recurse, so its depth is bounded before it is built.
void check_depth(std::string_view text) {
  int depth = 0;
  bool quoted = false;
  for (const char *at = text.data(), *end = at + text.size(); at < end; ++at) {
    if (*at == '"') quoted = !quoted;
    if (quoted) {
      if (*at == '\\' && at + 1 < end) ++at;
    } else if (*at == ']' || *at == '}') {
      --depth;
    } else if ((*at == '[' || *at == '{') && ++depth > max_depth) {
      fail("values nest more than {} deep", max_depth);
    }
  }
}

/// The library's message without its "[json.exception...]" prefix.
std::string reason_of(const Json::exception& error) {
  const std::string_view text = error.what();
  return bytes::printable(text.substr(text.find(' ') + 1, 300));
}

bool is_utf8(std::string_view bytes) {
  if (std::ranges::all_of(bytes, [](char octet) { return static_cast<unsigned char>(octet) < 0x80; })) return true;
  const Json text(bytes);
  return text.dump(-1, ' ', false, Json::error_handler_t::ignore) ==
         text.dump(-1, ' ', false, Json::error_handler_t::replace);
}

const Json* member(const Json& object, const std::string& key) {
  const auto found = object.find(key);
  return found == object.end() || found->is_null() ? nullptr : &*found;
}

Json reference_json(const std::string& ref) {
  const auto hash = std::min(ref.find('#'), ref.size());
  const auto number = ref.starts_with("rfc") ? bytes::to_number(ref.substr(3, hash - 3)).value_or(0) : 0;
  Json entry{{"kind", "link"}, {"title", ref}, {"url", link_of(ref)}};
  if (number == 0) return entry;
  const auto section = ref.substr(std::min(hash + 1, ref.size()));
  entry["kind"] = "rfc";
  entry["number"] = number;
  entry["title"] = fmt::format("RFC {}{}{}", number, section.empty() ? "" : " §", section);
  if (!section.empty()) entry["section"] = section;
  return entry;
}

std::string describe(const Fields& fields) {
  std::string text;
  for (const auto& [name, value] : fields) text.append(name).append(": ").append(value).append("\r\n");
  return bytes::excerpt(text, 600);
}

class ObservationReader {
 public:
  ObservationReader(Execution& execution, const Judge& judge, const std::vector<std::string>& unselected)
      : execution_(execution),
        judge_(judge),
        unselected_(unselected.begin(), unselected.end()),
        first_line_(execution.results.size()) {
    for (std::size_t index = 0; index < execution.results.size(); ++index) {
      index_.emplace(execution.results[index].id, index);
    }
  }

  void read(std::size_t number, std::string_view line) {
    number_ = number;
    line_ = line;
    id_.clear();
    current_ = nullptr;
    try {
      read_row();
    } catch (const Error& error) {
      reject(error.what());
    } catch (const Json::exception& error) {
      reject(reason_of(error));
    }
  }

 private:
  void read_row() {
    if (line_.size() > max_line) fail("the line is longer than the limit of {} bytes", max_line);
    if (line_.front() != '{') fail("the line is not a JSON object in UTF-8; logs belong on standard error");
    const Json row = parse_json(line_);
    id_ = text_in(row, "case_id");
    const auto found = index_.find(id_);
    if (found == index_.end()) {
      if (!unselected_.contains(id_)) report(RowFault::unknown, "no case has this id");
      return;
    }
    CaseResult& result = execution_.results[found->second];
    if (const auto first = first_line_[found->second]; first != 0) {
      report(RowFault::duplicate, fmt::format("line {} has reported this case already", first));
      if (result.status == Status::passed) invalidate(result, "the case was reported more than once");
      return;
    }
    first_line_[found->second] = number_;
    current_ = &result;
    take(found->second, row, result);
  }

  void take(std::size_t index, const Json& row, CaseResult& result) const {
    if (const Json* elapsed = member(row, "elapsed_ms")) {
      if (!elapsed->is_number() || *elapsed < 0) fail("elapsed_ms must be a number that is not negative");
      result.elapsed_ms = elapsed->get<double>();
    }
    const auto& outcome = text_in(row, "outcome");
    if (outcome != "crash" && outcome != "unsupported") return judge_(index, row, result);
    result.status = outcome == "crash" ? Status::crashed : Status::unsupported;
    result.outcome = outcome;
    result.reason = outcome == "crash" ? "a crash is never accepted" : "the adapter does not support this case";
    result.actual = message_in(row);
  }

  static void invalidate(CaseResult& result, std::string reason) {
    result.status = Status::invalid;
    result.outcome = "invalid";
    result.reason = std::move(reason);
  }

  void reject(const std::string& reason) {
    report(RowFault::malformed, reason);
    if (current_ != nullptr) invalidate(*current_, fmt::format("line {}: {}", number_, reason));
  }

  void report(RowFault fault, std::string reason) {
    add_problem(execution_, {.fault = fault,
                             .line = number_,
                             .case_id = bytes::printable(id_.substr(0, 200)),
                             .reason = std::move(reason),
                             .text = bytes::printable(line_.substr(0, 200))});
  }

  Execution& execution_;
  const Judge& judge_;
  std::unordered_set<std::string_view> unselected_;
  std::unordered_map<std::string_view, std::size_t> index_;
  std::vector<std::size_t> first_line_;  ///< For each case; 0 until it has a row.
  std::size_t number_ = 0;
  std::string_view line_;
  std::string id_;
  CaseResult* current_ = nullptr;
};

}  // namespace

Json parse_json(std::string_view text) {
  check_depth(text);
  try {
    return Json::parse(text);
  } catch (const Json::exception& error) {
    throw Error(reason_of(error));
  }
}

std::string json_text(const Json& value, bool compact) {
  return value.dump(compact ? -1 : 2, ' ', false, Json::error_handler_t::replace) + "\n";
}

Json references_json(const std::vector<std::string>& refs) {
  Json list = Json::array();
  for (const auto& ref : refs) list.push_back(reference_json(ref));
  return list;
}

std::vector<std::string> refs_in(const Json& references) {
  std::vector<std::string> refs;
  for (const auto& entry : references) {
    if (text_in(entry, "kind") != "rfc") {
      refs.push_back(text_in(entry, "title"));
      continue;
    }
    const auto section = entry.value("section", "");
    refs.push_back(fmt::format("rfc{}{}{}", entry.value("number", 0U), section.empty() ? "" : "#", section));
  }
  return refs;
}

Json bytes_json(std::string_view bytes) { return is_utf8(bytes) ? Json(bytes) : Json{{"hex", bytes::to_hex(bytes)}}; }

void put_bytes(Json& object, const std::string& key, std::string_view bytes) {
  if (is_utf8(bytes)) {
    object[key] = bytes;
  } else {
    object[key + "_hex"] = bytes::to_hex(bytes);
  }
}

Json fields_json(const Fields& fields) {
  Json list = Json::array();
  for (const auto& [name, value] : fields) {
    list.push_back(is_utf8(name) && is_utf8(value)
                       ? Json::array({name, value})
                       : Json{{"name_hex", bytes::to_hex(name)}, {"value_hex", bytes::to_hex(value)}});
  }
  return list;
}

const std::string& text_in(const Json& object, const std::string& key) {
  const Json* value = member(object, key);
  if (value == nullptr) fail("{} is missing", key);
  if (!value->is_string()) fail("{} must be a string, not {}", key, value->type_name());
  return value->get_ref<const std::string&>();
}

std::string bytes_in(const Json& object, const std::string& key) {
  const std::string hex_key = key + "_hex";
  if (member(object, hex_key) == nullptr) return text_in(object, key);
  if (member(object, key) != nullptr) fail("give {} or {}, not both", key, hex_key);
  auto decoded = bytes::from_hex(text_in(object, hex_key));
  if (!decoded) fail("{} must be pairs of hex digits", hex_key);
  return std::move(*decoded);
}

Fields fields_in(const Json& object, const std::string& key) {
  const Json* list = member(object, key);
  if (list == nullptr) return {};
  const auto reject = [&] { fail(R"({} must be a list of [name, value] or {{"name_hex", "value_hex"}})", key); };
  if (!list->is_array()) reject();
  Fields fields;
  for (const auto& pair : *list) {
    if (pair.is_object()) {
      fields.emplace_back(bytes_in(pair, "name"), bytes_in(pair, "value"));
      continue;
    }
    if (!pair.is_array() || pair.size() != 2 || !pair[0].is_string() || !pair[1].is_string()) reject();
    fields.emplace_back(pair[0].get<std::string>(), pair[1].get<std::string>());
  }
  return fields;
}

std::vector<SeenResponse> responses_in(const Json& row) {
  const Json* list = member(row, "responses");
  if (list == nullptr || !list->is_array()) fail("responses must be a list");
  std::vector<SeenResponse> responses;
  for (const auto& entry : *list) {
    const Json* status = member(entry, "status");
    const double code = status != nullptr && status->is_number() ? status->get<double>() : 0.5;
    if (code != std::floor(code)) fail("status must be a whole number");
    auto& response = responses.emplace_back();
    // A client that misreads a status line may report any number; that is a failure, not a malformed row.
    response.status = static_cast<int>(std::clamp(code, -1e9, 1e9));
    response.headers = fields_in(entry, "headers");
    response.trailers = fields_in(entry, "trailers");
    response.body = bytes_in(entry, "body");
    if (member(entry, "effective_uri") != nullptr) response.effective_uri = text_in(entry, "effective_uri");
  }
  return responses;
}

std::string describe(const SeenResponse& response) {
  auto text = fmt::format("status {}, body '{}'", response.status, bytes::excerpt(response.body, 300));
  if (!response.headers.empty()) text += fmt::format(", headers '{}'", describe(response.headers));
  if (!response.trailers.empty()) text += fmt::format(", trailers '{}'", describe(response.trailers));
  if (!response.effective_uri.empty()) text += ", from " + bytes::excerpt(response.effective_uri, 300);
  return text;
}

std::string message_in(const Json& row) {
  if (member(row, "message") == nullptr) return {};
  return bytes::printable(std::string_view(text_in(row, "message")).substr(0, 1000));
}

void judge_observations(Execution& execution, std::string_view lines, const Judge& judge,
                        const std::vector<std::string>& unselected) {
  constexpr std::string_view byte_order_mark = "\xef\xbb\xbf";
  ObservationReader reader(execution, judge, unselected);
  for (std::size_t number = 1; !lines.empty(); ++number) {
    auto line = lines.substr(0, lines.find('\n'));
    lines.remove_prefix(std::min(line.size() + 1, lines.size()));
    // On any line, since files get concatenated.
    if (line.starts_with(byte_order_mark)) line.remove_prefix(byte_order_mark.size());
    line = bytes::trim(line);
    if (!line.empty()) reader.read(number, line);
    if (count(execution, RowFault::malformed) == max_malformed) {
      execution.problems.push_back({.line = number, .reason = fmt::format("gave up after {} of these", max_malformed)});
      return;
    }
  }
}

}  // namespace vulncheck::adapter
