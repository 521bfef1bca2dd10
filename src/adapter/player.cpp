// Plays a case's script on the connection that asked for it.
#include <map>
#include <memory>

#include "vulncheck/adapter/client_case.hpp"

namespace vulncheck::adapter {
namespace {

using namespace std::chrono_literals;
using Kind = ScriptStep::Kind;

constexpr auto patience = 10s;
/// A client that is slower than this to read a piece gets the next one anyway.
constexpr auto read_patience = 100ms;

class Player {
 public:
  Player(const ClientCorpus& corpus, double delay_scale) : delay_scale_(delay_scale) {
    for (const auto& item : corpus.cases) {
      by_target_.emplace(item.path(), &item);
      if (item.method == "CONNECT") by_target_.emplace(item.connect_target(), &item);
    }
  }

  net::Task<Served> answer(Peer& peer, const Request& request) const {
    const auto path = request.path();
    if (path == "/probe") return respond(peer, request, 200, {{"Cache-Control", "no-store"}}, "probe");
    const auto found = by_target_.find(path);
    if (found == by_target_.end()) return pass_over();
    const ClientCase& item = *found->second;
    if (request.method == item.method) return play(peer, item);
    return respond(peer, request, 405, {{"Allow", item.method}}, fmt::format("this case needs {}\n", item.method));
  }

 private:
  static net::Task<Served> pass_over() { co_return Served::not_mine; }

  [[nodiscard]] net::Deadline after_scaled(int milliseconds) const {
    return net::after(net::Seconds(milliseconds * delay_scale_ / 1000));
  }

  /// False if the client has gone.
  net::Task<bool> write(Peer& peer, const ScriptStep& step) const {
    std::string_view rest = step.data;
    bool reading = true;
    for (const auto size : step.pieces) {
      if (size == rest.size()) break;
      const auto result = co_await peer.connection.write(rest.substr(0, size), net::after(patience));
      if (result != net::Io::ok) co_return false;
      rest.remove_prefix(size);
      if (reading) reading = co_await peer.connection.drained(net::after(read_patience));
      if (step.delay_ms > 0) co_await net::sleep_until(after_scaled(step.delay_ms));
    }
    const auto result = co_await peer.connection.write(rest, net::after(patience));
    co_return result == net::Io::ok;
  }

  /// Without an `end` the connection stays open and is served like any other.
  net::Task<Served> play(Peer& peer, const ClientCase& item) const {
    for (const auto& step : item.script) {
      if (step.kind == Kind::close) co_return Served::close;
      if (step.kind == Kind::reset) co_return Served::reset;
      if (step.kind == Kind::pause) co_await net::sleep_until(after_scaled(step.delay_ms));
      if (step.kind == Kind::await_read) co_await peer.connection.drained(net::after(10 * read_patience));
      if (step.kind == Kind::write) {
        const bool written = co_await write(peer, step);
        if (!written) co_return Served::reset;
      }
      if (step.kind == Kind::await_request) {
        const auto next = co_await read_request(peer, net::after(patience));
        if (!next) co_return Served::close;
        if (next->path() == "/probe") continue;
        // The adapter has gone on to another case, which the rest of this script must not spoil.
        const auto served = co_await answer(peer, *next);
        co_return served == Served::not_mine ? Served::close : served;
      }
    }
    co_return Served::keep_open;
  }

  double delay_scale_;
  std::map<std::string, const ClientCase*> by_target_;
};

}  // namespace

Routes client_routes(const ClientCorpus& corpus, double delay_scale) {
  const auto player = std::make_shared<const Player>(corpus, delay_scale);
  const auto manifest = [&corpus](Layout layout) {
    return [&corpus, layout] { return client_manifest(corpus, layout); };
  };
  return {[player](Peer& peer, const Request& request) { return player->answer(peer, request); },
          document_route("/manifest.json", "application/json", manifest(Layout::compact)),
          document_route("/manifest.jsonl", "application/x-ndjson", manifest(Layout::lines))};
}

}  // namespace vulncheck::adapter
