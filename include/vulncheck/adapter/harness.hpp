// The client-side harness: a loopback server, an adapter process pointed at it, and the lines that it prints.
#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "vulncheck/adapter/execution.hpp"
#include "vulncheck/adapter/json.hpp"
#include "vulncheck/net/connection.hpp"

namespace vulncheck::adapter {

inline constexpr std::size_t max_request_head = 1U << 20U;
inline constexpr std::size_t max_request_body = 4U << 20U;
inline constexpr std::size_t max_observations = 256U << 20U;  ///< Bytes of an adapter's output, or of a file.

struct Request {
  std::string method;
  std::string target;  ///< As sent.
  std::string version;
  Fields headers;
  std::string body;  ///< Without chunked framing.

  /// The target without scheme, authority and query.
  [[nodiscard]] std::string path() const;
};

/// A client's connection, and what it has sent that no request has used yet.
struct Peer {
  net::Connection connection;
  std::string unread;
};

/// The next request. Nothing if the client closed or the deadline passed; nothing too if it broke the grammar or a
/// limit, after a 400 that says how. Answers `Expect: 100-continue`.
net::Task<std::optional<Request>> read_request(Peer& peer, net::Deadline deadline);

enum class Served { not_mine, keep_open, close, reset };

/// Writes a well-formed response with a Content-Length, and its content unless the request is HEAD.
net::Task<Served> respond(Peer& peer, const Request& request, int status, Fields headers, std::string body);

/// Answers a request by writing to the peer. Not a capturing lambda that is itself a coroutine: let the lambda
/// return the Task of a named function.
using Route = std::function<net::Task<Served>(Peer& peer, const Request& request)>;
using Routes = std::vector<Route>;

/// Answers GET and HEAD of one path with a text that is made on first use.
[[nodiscard]] Route document_route(std::string path, std::string media_type, std::function<std::string()> make);

/// Serves connections side by side until the loop ends. The first route to take a request wins; /healthz and a 404
/// come last.
net::Task<> serve(net::Listener& listener, Routes routes);

/// Serves the routes on a free port, and runs the command with the base URL appended. Its process group is ended at
/// the deadline. Sets the execution's `process` and `elapsed_ms`, and returns the standard output. A failure to start
/// is in the log, not thrown; an interrupt is an Error.
[[nodiscard]] std::string run_adapter(Execution& execution, std::vector<std::string> command, Routes routes,
                                      net::Seconds deadline);

/// Sets `status`, `outcome`, `reason` and `actual` of the case at `index` from its row, whose member `outcome` is a
/// string other than `crash` and `unsupported`. An Error or a JSON exception makes the row malformed and the case
/// invalid.
using Judge = std::function<void(std::size_t index, const Json& row, CaseResult& result)>;

/// Reads observation JSONL, in linear time, into the execution's `results`, which hold the selected cases as
/// `missing`. Deals with a BOM, CRLF, blank lines, `elapsed_ms`, crashes, unsupported cases, and malformed, unknown
/// and duplicate rows. Rows for the ids in `unselected` are passed over.
void judge_observations(Execution& execution, std::string_view lines, const Judge& judge,
                        const std::vector<std::string>& unselected = {});

}  // namespace vulncheck::adapter
