#include "vulncheck/container/inside.hpp"

#include <fcntl.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstring>
#include <fstream>

#include "vulncheck/bytes/text.hpp"
#include "vulncheck/net/connection.hpp"
#include "vulncheck/net/sockets.hpp"
#include "vulncheck/process/child.hpp"

namespace vulncheck::container {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;

constexpr std::size_t loop_burst = 20U << 20U;
constexpr auto hold_limit = 120s;
constexpr auto start_limit = 30s;

void say(std::string_view line) {
  fmt::print("{}\n", line);
  std::fflush(stdout);
}

void result(std::string_view token, std::string_view prose) { say(fmt::format("result {} {}", token, prose)); }

std::string errno_name(int error) { return ::strerrorname_np(error); }

/// PID 1 never gets a signal that has its default action, so the ones that matter are blocked and fetched.
class Signals {
 public:
  Signals() {
    sigemptyset(&set_);
    for (const int signal : {SIGUSR1, SIGTERM, SIGINT}) sigaddset(&set_, signal);
    ::sigprocmask(SIG_BLOCK, &set_, nullptr);
  }
  void restore() const { ::sigprocmask(SIG_UNBLOCK, &set_, nullptr); }
  /// The signal that came in that time, or 0.
  [[nodiscard]] int wait(std::chrono::milliseconds time) const {
    const timespec limit{.tv_sec = time.count() / 1000, .tv_nsec = time.count() % 1000 * 1'000'000};
    return std::max(::sigtimedwait(&set_, nullptr, &limit), 0);
  }

 private:
  sigset_t set_{};
};

[[noreturn]] void become(std::vector<std::string>& command) {
  std::vector<char*> argv(command.size() + 1);
  std::ranges::transform(command, argv.begin(), [](std::string& word) { return word.data(); });
  ::execvp(argv[0], argv.data());
  fmt::print(stderr, "cannot start {}: {}\n", command.front(), std::strerror(errno));
  ::_exit(127);
}

struct Setting {
  std::uint16_t port;
  net::Deadline expiry;
};

void idle_until(net::Deadline expiry) {
  while (net::Clock::now() < expiry) ::sleep(1);
}

void fork_children(const Setting& setting) {
  std::uint64_t started = 0;
  int error = 0;
  while (started < max_forks && error == 0) {
    const pid_t child = ::fork();
    if (child == 0) return idle_until(setting.expiry);
    error = child < 0 ? errno : 0;
    started += child > 0 ? 1 : 0;
  }
  const auto counters = read_counters();
  const auto limit = counters.contains("pids_limit") ? std::to_string(counters.at("pids_limit")) : "none";
  result(error == 0 ? "all-started" : errno_name(error),
         fmt::format("{} of {} children started; the pids limit reads back as {}", started, max_forks, limit));
  idle_until(setting.expiry);
}

void spin_and_print(const Setting& setting) {
  result("spinning", "it spins and prints");
  const std::string line(65535, 'x');
  for (std::size_t written = 0; written < loop_burst; written += line.size() + 1) say(line);
  ::setpriority(PRIO_PROCESS, 0, 19);
  for (auto next = net::Clock::now(); next < setting.expiry; next += 100ms) {
    say("still here");
    while (net::Clock::now() < next) {
    }
  }
}

/// A bridged container cannot reach the host's loopback either, so its way out has to be seen instead of tried.
std::vector<std::string> outward_interfaces() {
  std::vector<std::string> names;
  ifaddrs* list = nullptr;
  if (::getifaddrs(&list) != 0) fail("cannot list the network interfaces: {}", std::strerror(errno));
  for (const ifaddrs* entry = list; entry != nullptr; entry = entry->ifa_next) {
    const bool outward = (entry->ifa_flags & (IFF_UP | IFF_LOOPBACK)) == IFF_UP;
    if (outward && std::ranges::count(names, entry->ifa_name) == 0) names.emplace_back(entry->ifa_name);
  }
  ::freeifaddrs(list);
  return names;
}

net::Task<> dial_listener(std::uint16_t port) {
  net::ConnectionBudget budget(1, 1);
  const auto endpoint = net::admit(fmt::format("127.0.0.1:{}", port));
  auto dialled = co_await net::dial(endpoint, budget.lease(), net::after(1s));
  const auto interfaces = bytes::join(outward_interfaces(), ", ");
  if (dialled.connection) {
    dialled.connection->close_gracefully();
    result("connected", "it connected to the host's loopback");
  } else if (!interfaces.empty()) {
    result("interface", "the host's loopback is out of reach, but the container has a way out through " + interfaces);
  } else if (dialled.failure == net::Io::timeout) {
    result("hung", "the connection neither failed nor succeeded within 1 s");
  } else {
    result("refused",
           fmt::format("the connection failed at once ({}), and there is no other interface", dialled.problem));
  }
}

void connect_out(const Setting& setting) { std::ignore = net::run(dial_listener(setting.port)); }

void give_file_away(const Setting& /*setting*/) {
  // Nameless, and in the one folder that is writable even under --read-only.
  const int file = ::open("/dev/shm", O_TMPFILE | O_WRONLY, 0600);
  if (file < 0) return result("no-file", fmt::format("cannot make a file in /dev/shm: {}", std::strerror(errno)));
  const uid_t other = ::geteuid() + 1;
  const int error = ::fchown(file, other, other) == 0 ? 0 : errno;
  result(error == 0 ? "given" : errno_name(error),
         fmt::format("chown from uid {} to {}: {}", ::geteuid(), other, std::strerror(error)));
}

void report_uids(const Setting& /*setting*/) {
  const auto uids = fmt::format("uid {}, effective uid {}", ::getuid(), ::geteuid());
  if (::getuid() == 0) return result("root", "it was started as root, so there was nothing to gain");
  result(::geteuid() == ::getuid() ? "unchanged" : "elevated", "the setuid binary ran with " + uids);
}

struct Workload {
  const char* name;
  void (*run)(const Setting&);
};

constexpr std::array<Workload, 5> workloads{{{"fork", fork_children},
                                             {"loop", spin_and_print},
                                             {"network", connect_out},
                                             {"chown", give_file_away},
                                             {"setuid", report_uids}}};

bool all_listening(const std::vector<int>& ports) {
  const auto sockets = net::tcp_sockets();
  return std::ranges::all_of(ports, [&](int port) {
    return std::ranges::any_of(sockets, [&](const net::TcpSocket& socket) {
      return socket.state == net::TcpSocket::State::listening && socket.local_port == port;
    });
  });
}

class Server {
 public:
  Server(std::vector<std::string>& command, const Signals& signals) : pid_(::fork()) {
    if (pid_ < 0) fail("cannot start the server: {}", std::strerror(errno));
    if (pid_ > 0) return;
    signals.restore();
    ::dup2(STDERR_FILENO, STDOUT_FILENO);
    std::ofstream("/proc/self/oom_score_adj") << 1000;  // The kernel then picks the server and not its witness.
    become(command);
  }

  [[nodiscard]] pid_t pid() const { return pid_; }

  /// Also reaps the orphans that fall to PID 1.
  std::optional<process::Exit> ended() {
    int status = 0;
    while (const pid_t child = std::max(::waitpid(-1, &status, WNOHANG), 0)) {
      if (child != pid_) continue;
      exit_ =
          WIFEXITED(status) ? process::Exit{.code = WEXITSTATUS(status)} : process::Exit{.signal = WTERMSIG(status)};
    }
    return exit_;
  }

  process::Exit stop() {
    if (!ended()) ::kill(pid_, SIGTERM);
    for (const auto deadline = net::after(2s); !ended(); ::usleep(5000)) {
      if (net::Clock::now() > deadline) ::kill(pid_, SIGKILL);
    }
    return *exit_;
  }

 private:
  pid_t pid_;
  std::optional<process::Exit> exit_;
};

}  // namespace

void hold(std::vector<std::string> command) {
  const Signals signals;
  say("held");
  int signal = 0;
  // A tracer's attaching cuts the wait short.
  for (const auto expiry = net::after(hold_limit); signal == 0 && net::Clock::now() < expiry;)
    signal = signals.wait(1s);
  if (signal != SIGUSR1) ::_exit(1);
  signals.restore();
  become(command);
}

std::vector<std::string> workload_names() {
  std::vector<std::string> names;
  names.reserve(workloads.size());
  for (const auto& workload : workloads) names.emplace_back(workload.name);
  return names;
}

void run_workload(const std::string& name, std::uint16_t port, std::chrono::seconds lifetime) {
  const auto* workload = std::ranges::find(workloads, name, &Workload::name);
  if (workload == workloads.end()) fail("no workload is named '{}'{}", name, bytes::suggestion(name, workload_names()));
  std::signal(SIGTERM, [](int /*signal*/) { ::_exit(1); });
  workload->run({.port = port, .expiry = net::after(lifetime)});
  ::_exit(0);  // LeakSanitizer's exit handler fails under a tracer.
}

void supervise(std::vector<std::string> command, const std::vector<int>& ports, std::chrono::seconds lifetime) {
  const Signals signals;
  const auto started = net::Clock::now();
  Server server(command, signals);
  std::uint64_t most_pids = 0;
  bool announced = false;
  int signal = 0;
  while (signal == 0 && net::Clock::now() < started + lifetime) {
    most_pids = std::max(most_pids, read_counters()["pids_current"]);
    const bool down = server.ended() || net::Clock::now() > started + start_limit;
    if (!announced && (down || all_listening(ports))) {
      say(down ? "down" : fmt::format("ready {}", server.pid()));
      announced = true;
    }
    signal = signals.wait(announced ? 100ms : 10ms);
  }
  if (signal != SIGUSR1) {
    ::sleep(1);  // The probe is ending too, and podman will not remove this container before that sibling.
    ::_exit(1);
  }
  auto counters = read_counters();
  counters.emplace("pids_peak", most_pids);  // Kernels before 6.1 keep no peak of their own.
  for (const auto& [name, value] : counters) say(fmt::format("{} {}", name, value));
  say(server.ended() ? "server ended" : "server running");
  say("exit " + server.stop().text());
  ::_exit(0);
}

Counters read_counters(const fs::path& mount) {
  struct Source {
    const char* counter;
    const char* v1_file;
    const char* v2_file;
    std::string_view key;  ///< The word before the number, in a file of several.
  };
  constexpr std::array<Source, 7> sources{{
      {"memory_limit", "memory/memory.limit_in_bytes", "memory.max", ""},
      {"memory_peak", "memory/memory.max_usage_in_bytes", "memory.peak", ""},
      {"oom_kills", "memory/memory.oom_control", "memory.events", "oom_kill "},
      {"pids_limit", "pids/pids.max", "pids.max", ""},
      {"pids_current", "pids/pids.current", "pids.current", ""},
      {"pids_peak", "pids/pids.peak", "pids.peak", ""},
      {"pids_refused", "pids/pids.events", "pids.events", "max "},
  }};
  const bool unified = fs::exists(mount / "cgroup.controllers");
  Counters counters{{"cgroup_version", unified ? 2 : 1}};
  for (const auto& source : sources) {
    std::ifstream file(mount / (unified ? source.v2_file : source.v1_file));
    for (std::string line; std::getline(file, line);) {
      if (!line.starts_with(source.key)) continue;
      if (const auto value = bytes::to_number(line.substr(source.key.size()))) counters[source.counter] = *value;
    }
  }
  return counters;
}

}  // namespace vulncheck::container
