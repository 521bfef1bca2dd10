// What happened on the wire, recorded before anything is judged.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace vulncheck {

using Field = std::pair<std::string, std::string>;
using Fields = std::vector<Field>;
using H2Settings = std::map<std::uint16_t, std::uint32_t>;

/// The values of the fields with that name in any case, joined by ", ".
[[nodiscard]] std::optional<std::string> field_value(const Fields& fields, std::string_view name);

enum class EventKind {
  response,
  interim,
  truncated,  ///< A response that the end of its connection cut short.
  garbage,    ///< Bytes that break the protocol; `text` says how.
  goaway,
  stream_reset,
  settings_ack,
  ping_ack,
  ws_text,
  ws_binary,
  ws_pong,
  ws_close,
  handshake,  ///< `text` is the TLS version and `body` the ALPN protocol.
  alert,
  closed,
  reset,
  silence,        ///< The deadline passed.
  unreachable,    ///< No connection was made.
  harness_error,  ///< Our side failed; never a verdict on the peer.
};

constexpr auto spellings(EventKind /*unused*/) {
  return std::array{"response", "interim", "truncated", "garbage",     "GOAWAY",       "RST_STREAM", "settings_ack",
                    "ping_ack", "text",    "binary",    "pong",        "ws_close",     "handshake",  "alert",
                    "closed",   "reset",   "silence",   "unreachable", "harness_error"};
}

struct Event {
  EventKind kind = EventKind::response;
  std::uint32_t code = 0;  ///< Status, h2 error, close code (0 for none) or TLS alert.
  std::uint32_t stream = 0;
  bool sentinel = false;  ///< On the h2 follow-up stream.
  std::string text;       ///< HTTP or TLS version, or what went wrong.
  Fields headers;
  Fields trailers;
  std::string body;
};

[[nodiscard]] bool is_close(const Event& event);

/// One thing that we did on the connection, with how many bytes had passed each way once it was done.
struct Turn {
  enum class Kind { connect, write, split, pause, fin };
  Kind kind = Kind::write;
  std::size_t sent = 0;
  std::size_t received = 0;
};

struct Transcript {
  std::vector<Turn> turns;
  std::vector<Event> events;
  std::string sent;
  std::string received;
  bool listening = true;                 ///< False if the connection was refused.
  std::optional<std::string> alpn;       ///< Set once a TLS handshake has succeeded.
  std::optional<H2Settings> settings;    ///< Set once the server's first SETTINGS has come.
  std::optional<std::uint64_t> effects;  ///< The effect counter, read afterwards on a fresh connection.
  double seconds = 0;
};

}  // namespace vulncheck
