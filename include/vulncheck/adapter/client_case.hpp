// The response corpus: what we send as a misbehaving server, and what a client may make of it.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "vulncheck/adapter/harness.hpp"
#include "vulncheck/bytes/notation.hpp"

namespace vulncheck::adapter {

struct ScriptStep {
  enum class Kind { write, pause, await_read, await_request, close, reset };
  Kind kind = Kind::write;
  std::string data;
  /// The size of each write, which the client reads before the next is made. Empty for a single write.
  std::vector<std::size_t> pieces;
  std::optional<std::uint32_t> seed;  ///< What the pieces were drawn from.
  int delay_ms = 0;                   ///< Of a pause, or between pieces.
};

/// What must hold of a header or trailer section.
struct FieldRules {
  using Values = std::vector<std::pair<std::string, std::vector<std::string>>>;
  Values combined;  ///< The values of a name in order, on lines of their own or joined by commas.
  Values exact;     ///< The values of a name in order, each on its own line.
  std::vector<std::string> absent;
};

struct ExpectedResponse {
  std::vector<int> statuses;
  std::optional<std::string> body;
  std::string body_starts;
  FieldRules headers;
  FieldRules trailers;
  bool any_spaces = false;  ///< A run of spaces and tabs in a value counts as one space, and as none at either end.
};

struct ClientCase {
  CaseResult about;  ///< Its description, as a result that is still missing.
  std::string method = "GET";
  bool probe = false;  ///< A second request, to /probe, follows.
  std::vector<ScriptStep> script;
  std::vector<std::vector<ExpectedResponse>> sequences;  ///< The allowed responses, one for each request.
  bool allows_error = false;
  bool allows_timeout = false;
  /// A case that shows whether the client has an optional feature. If that one ends in an error, so may this.
  std::string refusable_with;

  [[nodiscard]] std::string path() const { return "/case/" + about.id; }
  /// The authority that stands for the case in a CONNECT request.
  [[nodiscard]] std::string connect_target() const;
};

struct ClientCorpus {
  std::vector<ClientCase> cases;
  std::vector<std::string> unselected;
};

/// The built-in cases, and those in the folders, that have all the tags. Selecting none is an Error.
[[nodiscard]] ClientCorpus load_client_corpus(const std::vector<std::string>& tags = {},
                                              const std::vector<std::string>& folders = {});
/// The template functions of client cases: `${gzip:TEXT}`, `${chunk:TEXT}` and so on.
[[nodiscard]] const bytes::Scope::Functions& content_functions();

struct Lint {
  std::size_t checks = 0;
  std::size_t cases = 0;
  std::vector<std::string> problems;
  std::vector<std::pair<std::string, std::string>> refs;  ///< A ref, and the first case that cites it.
};
/// Checks the built-in cases, and those in the folders.
[[nodiscard]] Lint lint(const std::vector<std::string>& folders = {});

[[nodiscard]] std::string describe_script(const ClientCase& item);
[[nodiscard]] std::string describe_outcomes(const ClientCase& item);
/// Why no allowed sequence explains the responses; nothing if one does. Pure.
[[nodiscard]] std::optional<std::string> mismatch(const ClientCase& item, const std::vector<SeenResponse>& seen);
/// Fills the execution's results from observation JSONL.
void judge_client(Execution& execution, const ClientCorpus& corpus, std::string_view lines);

enum class Layout { indented, compact, lines };
[[nodiscard]] std::string client_manifest(const ClientCorpus& corpus, Layout layout);

/// The manifests, /case/ID and /probe. Pauses are multiplied by the scale. The corpus must outlive the routes.
[[nodiscard]] Routes client_routes(const ClientCorpus& corpus, double delay_scale);

}  // namespace vulncheck::adapter
