#include "vulncheck/adapter/harness.hpp"

#include <algorithm>
#include <memory>

#include "vulncheck/bytes/notation.hpp"

namespace vulncheck::adapter {
namespace {

using namespace std::chrono_literals;

/// Far longer than any read deadline, so a client that waits for a close that it should not need is seen to time out.
constexpr auto idle_limit = 10s;
constexpr std::size_t max_adapter_output = 64U << 20U;
constexpr std::size_t kept_log = 64U << 10U;

/// The client closed or fell silent before its request was whole.
struct Gone : std::exception {};

net::Task<> read_more(Peer& peer, net::Deadline deadline) {
  const auto result = co_await peer.connection.read(peer.unread, deadline);
  if (result != net::Io::ok) throw Gone();
}

/// Takes the text before the delimiter, and drops the delimiter.
net::Task<std::string> take_until(Peer& peer, std::string_view delimiter, net::Deadline deadline) {
  std::size_t searched = 0;
  std::size_t end = 0;
  while ((end = peer.unread.find(delimiter, searched)) == std::string::npos) {
    if (peer.unread.size() > max_request_head) fail("a head or line is over {} bytes", max_request_head);
    searched = peer.unread.size() - std::min(peer.unread.size(), delimiter.size());
    co_await read_more(peer, deadline);
  }
  std::string text = peer.unread.substr(0, end);
  peer.unread.erase(0, end + delimiter.size());
  co_return text;
}

net::Task<> take_content(Peer& peer, std::optional<std::uint64_t> size, std::string& body, net::Deadline deadline) {
  if (!size) fail("a Content-Length or chunk size is not a number");
  if (*size > max_request_body - body.size()) fail("the content is over {} bytes", max_request_body);
  while (peer.unread.size() < *size) co_await read_more(peer, deadline);
  body.append(peer.unread, 0, *size);
  peer.unread.erase(0, *size);
}

net::Task<> take_chunks(Peer& peer, std::string& body, net::Deadline deadline) {
  for (bool last = false; !last;) {
    std::string line = co_await take_until(peer, "\r\n", deadline);
    const auto size = bytes::to_number(line.substr(0, line.find(';')), 16);
    co_await take_content(peer, size, body, deadline);
    last = *size == 0;
    do {
      line = co_await take_until(peer, "\r\n", deadline);
      if (!last && !line.empty()) fail("a chunk is longer than its size");
    } while (!line.empty());
  }
}

Request parse_head(std::string_view head) {
  const auto next_line = [&head] {
    const auto line = head.substr(0, head.find("\r\n"));
    head.remove_prefix(std::min(line.size() + 2, head.size()));
    if (line.find_first_of(std::string_view("\r\n\0", 3)) != std::string_view::npos) {
      fail("'{}' holds a NUL or a bare CR or LF", bytes::excerpt(line, 100));
    }
    return line;
  };
  const auto first = next_line();
  const auto words = bytes::split(first, ' ');
  if (words.size() != 3 || bytes::join(words, " ") != first || (words[2] != "HTTP/1.1" && words[2] != "HTTP/1.0")) {
    fail("'{}' is not an HTTP/1 request line", bytes::excerpt(first, 100));
  }
  Request request{.method = words[0], .target = words[1], .version = words[2]};
  while (!head.empty()) {
    const auto line = next_line();
    const auto colon = line.find_first_of(": \t");
    if (colon == 0 || colon == std::string_view::npos || line[colon] != ':') {
      fail("'{}' is not a field line", bytes::excerpt(line, 100));
    }
    request.headers.emplace_back(line.substr(0, colon), bytes::trim(line.substr(colon + 1)));
  }
  return request;
}

bool has_member(const Request& request, std::string_view field, std::string_view member) {
  const auto members = bytes::split(bytes::lower(field_value(request.headers, field).value_or("")), ',');
  return std::ranges::count(members, member) > 0;
}

net::Task<Request> take_request(Peer& peer, net::Deadline deadline) {
  const std::string head = co_await take_until(peer, "\r\n\r\n", deadline);
  Request request = parse_head(head);
  const auto coding = field_value(request.headers, "Transfer-Encoding");
  const auto length = field_value(request.headers, "Content-Length");
  if (coding && (length || bytes::lower(*coding) != "chunked")) fail("only chunked, and only alone, can frame content");
  if (has_member(request, "Expect", "100-continue")) {
    co_await peer.connection.write("HTTP/1.1 100 Continue\r\n\r\n", deadline);
  }
  if (coding) co_await take_chunks(peer, request.body, deadline);
  if (length) co_await take_content(peer, bytes::to_number(*length), request.body, deadline);
  co_return request;
}

net::Task<Served> respond_in_text(Peer& peer, const Request& request, int status, std::string_view text) {
  return respond(peer, request, status, {{"Content-Type", "text/plain"}}, fmt::format("{}\n", text));
}

net::Task<Served> pass_over() { co_return Served::not_mine; }

net::Task<Served> dispatch(Peer& peer, const Request& request, const Routes& routes) {
  std::string fault;
  try {
    for (const auto& route : routes) {
      const auto served = co_await route(peer, request);
      if (served != Served::not_mine) co_return served;
    }
  } catch (const Error& error) {
    fault = error.what();
  }
  if (!fault.empty()) co_return co_await respond_in_text(peer, request, 500, fault);
  if (request.path() == "/healthz") co_return co_await respond_in_text(peer, request, 200, "ok");
  co_return co_await respond_in_text(peer, request, 404, "no such path; /manifest.json lists the cases");
}

/// Reads until the client closes too, since closing on unread bytes would reset what we have just sent.
net::Task<> close_in_stages(Peer& peer) {
  peer.connection.half_close();
  peer.connection.close_gracefully();
  const auto deadline = net::after(idle_limit);
  for (auto result = net::Io::ok; result == net::Io::ok; peer.unread.clear()) {
    result = co_await peer.connection.read(peer.unread, deadline);
  }
}

net::Task<> serve_connection(net::Connection connection, std::shared_ptr<const Routes> routes) {
  Peer peer{.connection = std::move(connection)};
  for (auto served = Served::keep_open; served == Served::keep_open;) {
    const auto request = co_await read_request(peer, net::after(idle_limit));
    if (!request) break;
    served = co_await dispatch(peer, *request, *routes);
    if (served == Served::reset) co_return;
  }
  co_await close_in_stages(peer);
}

net::Task<> serve_while_running(net::Listener& listener, Routes routes, process::Child& child, net::Deadline deadline) {
  co_await net::detach(serve(listener, std::move(routes)));
  while (net::Clock::now() < deadline && child.out().total <= max_adapter_output) {
    const auto ended = co_await child.wait(std::min(deadline, net::after(100ms)));
    if (ended) break;
  }
}

}  // namespace

std::string Request::path() const {
  std::string_view rest(target);
  rest = rest.substr(0, rest.find('?'));
  if (const auto scheme = rest.find("://"); scheme != std::string_view::npos && !rest.starts_with('/')) {
    const auto slash = rest.find('/', scheme + 3);
    return slash == std::string_view::npos ? "/" : std::string(rest.substr(slash));
  }
  return std::string(rest);
}

net::Task<std::optional<Request>> read_request(Peer& peer, net::Deadline deadline) {
  std::string fault;
  try {
    co_return co_await take_request(peer, deadline);
  } catch (const Gone&) {
    co_return std::nullopt;
  } catch (const Error& error) {
    fault = error.what();
  }
  const Request unreadable;
  co_await respond_in_text(peer, unreadable, 400, fault);
  co_return std::nullopt;
}

net::Task<Served> respond(Peer& peer, const Request& request, int status, Fields headers, std::string body) {
  const bool closing = request.version != "HTTP/1.1" || has_member(request, "Connection", "close");
  const bool bodiless = status == 204 || status == 304;
  if (!bodiless) headers.emplace_back("Content-Length", std::to_string(body.size()));
  if (closing) headers.emplace_back("Connection", "close");
  std::string message = fmt::format("HTTP/1.1 {} {}\r\n", status, status == 200 ? "OK" : "Status");
  for (const auto& [name, value] : headers) message += fmt::format("{}: {}\r\n", name, value);
  message += "\r\n";
  if (!bodiless && request.method != "HEAD") message += body;
  const auto result = co_await peer.connection.write(message, net::after(6 * idle_limit));
  if (result != net::Io::ok) co_return Served::reset;
  co_return closing ? Served::close : Served::keep_open;
}

Route document_route(std::string path, std::string media_type, std::function<std::string()> make) {
  return [path = std::move(path), media_type = std::move(media_type), make = std::move(make),
          text = std::make_shared<std::optional<std::string>>()](Peer& peer, const Request& request) {
    if (request.path() != path || (request.method != "GET" && request.method != "HEAD")) return pass_over();
    if (!*text) *text = make();
    return respond(peer, request, 200, {{"Content-Type", media_type}, {"Cache-Control", "no-store"}}, **text);
  };
}

net::Task<> serve(net::Listener& listener, Routes routes) {
  const auto shared = std::make_shared<const Routes>(std::move(routes));
  for (;;) {
    auto connection = co_await listener.accept();
    if (connection) co_await net::detach(serve_connection(std::move(*connection), shared));
  }
}

std::string run_adapter(Execution& execution, std::vector<std::string> command, Routes routes, net::Seconds deadline) {
  net::Listener listener;
  command.push_back(fmt::format("http://127.0.0.1:{}", listener.port()));
  auto& log = execution.process.emplace(ProcessLog{.command = command});
  const auto start = net::Clock::now();
  std::optional<process::Child> child;
  try {
    child.emplace(process::Command{.argv = std::move(command), .output_limit = max_adapter_output});
  } catch (const Error& error) {
    log.problem = error.what();
    return {};
  }
  if (!net::run(serve_while_running(listener, std::move(routes), *child, net::after(deadline)))) fail("interrupted");
  const bool ended = child->poll().has_value();
  log.exit = child->stop();
  execution.elapsed_ms = net::seconds_since(start) * 1000;
  if (child->out().total > max_adapter_output) {
    log.problem = fmt::format("printed more than the limit of {} bytes", max_adapter_output);
  } else if (!ended) {
    log.timed_out = true;
    log.problem = fmt::format("was still running at the deadline of {} s", deadline.count());
  } else if (!log.exit->clean()) {
    log.problem = log.exit->text();
  }
  const auto& errors = child->err().text;
  log.standard_error = errors.substr(errors.size() - std::min(errors.size(), kept_log));
  return child->out().text;
}

}  // namespace vulncheck::adapter
