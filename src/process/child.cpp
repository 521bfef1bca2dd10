#include "vulncheck/process/child.hpp"

#include <fcntl.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstring>

#include "vulncheck/bytes/error.hpp"

namespace vulncheck::process {
namespace {

std::array<int, 2> make_pipe() {
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0) fail("cannot make a pipe: {}", std::strerror(errno));
  return ends;
}

/// In the forked child. A failure goes back as errno through `report`.
[[noreturn]] void become(Command& command, int out, int err, int report) {
  ::setpgid(0, 0);
  ::prctl(PR_SET_PDEATHSIG, SIGTERM);  // Covers our being killed outright.
  std::signal(SIGPIPE, SIG_DFL);
  ::dup2(::open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
  ::dup2(out, STDOUT_FILENO);
  ::dup2(command.merge_output ? out : err, STDERR_FILENO);
  for (const auto& [name, value] : command.environment) ::setenv(name.c_str(), value.c_str(), 1);
  std::vector<char*> argv(command.argv.size() + 1);
  std::ranges::transform(command.argv, argv.begin(), [](std::string& word) { return word.data(); });
  if (command.directory.empty() || ::chdir(command.directory.c_str()) == 0) ::execvp(argv[0], argv.data());
  const int error = errno;
  ::_exit(::write(report, &error, sizeof error) > 0 ? 127 : 126);
}

}  // namespace

std::string Exit::text() const {
  if (signal == 0) return fmt::format("exited with status {}", code);
  const char* name = ::sigabbrev_np(signal);
  return name != nullptr ? fmt::format("was killed by SIG{}", name) : fmt::format("was killed by signal {}", signal);
}

Child::Child(Command command) : command_(std::move(command)) {
  if (command_.argv.empty()) fail("the command is empty");
  const auto out = make_pipe();
  const auto err = make_pipe();
  const auto report = make_pipe();
  pid_ = ::fork();
  int error = pid_ < 0 ? errno : 0;
  if (pid_ == 0) become(command_, out[1], err[1], report[1]);
  for (const int end : {out[1], err[1], report[1]}) ::close(end);
  if (::read(report[0], &error, sizeof error) > 0) ::waitpid(pid_, nullptr, 0);
  ::close(report[0]);
  if (error != 0) {
    for (const int end : {out[0], err[0]}) ::close(end);
    fail("cannot start {}: {}", command_.argv.front(), std::strerror(error));
  }
  out_pipe_ = out[0];
  err_pipe_ = err[0];
  pidfd_ = static_cast<int>(::syscall(SYS_pidfd_open, pid_, 0));
  events_ = ::epoll_create1(EPOLL_CLOEXEC);
  for (const int descriptor : {out_pipe_, err_pipe_, pidfd_}) {
    ::fcntl(descriptor, F_SETFL, O_NONBLOCK);
    epoll_event interest{.events = EPOLLIN};
    ::epoll_ctl(events_, EPOLL_CTL_ADD, descriptor, &interest);
  }
}

Child::~Child() {
  stop();
  for (int* descriptor : {&out_pipe_, &err_pipe_, &pidfd_}) close_descriptor(*descriptor);
  ::close(events_);
}

void Child::close_descriptor(int& descriptor) const {
  if (descriptor < 0) return;
  ::epoll_ctl(events_, EPOLL_CTL_DEL, descriptor, nullptr);
  ::close(std::exchange(descriptor, -1));
}

void Child::collect(int& descriptor, Output& output) {
  std::array<char, 65536> block;  // A pipe holds no more.
  const auto size = descriptor < 0 ? -1 : ::read(descriptor, block.data(), block.size());
  if (size == 0) close_descriptor(descriptor);
  if (size <= 0) return;
  const std::size_t limit = command_.output_limit;
  output.total += size;
  output.text.append(block.data(), command_.keep_tail ? size : std::min<std::size_t>(size, limit - output.text.size()));
  if (output.text.size() > limit) output.text.erase(0, output.text.size() - limit);
}

std::optional<Exit> Child::poll() {
  siginfo_t status{};
  // Left unreaped until stop(), so that its id cannot pass to a stranger before the group is signalled.
  if (!exit_ && ::waitid(P_PID, pid_, &status, WEXITED | WNOHANG | WNOWAIT) == 0 && status.si_pid != 0) {
    exit_ = status.si_code == CLD_EXITED ? Exit{.code = status.si_status} : Exit{.signal = status.si_status};
    close_descriptor(pidfd_);
  }
  collect(out_pipe_, out_);
  collect(err_pipe_, err_);
  return exit_;
}

net::Task<std::optional<Exit>> Child::wait(net::Deadline deadline) {
  while (!poll() && net::Clock::now() < deadline) co_await net::readable(events_, deadline);
  co_return exit_;
}

net::Task<bool> Child::first_lines(std::size_t count, net::Deadline deadline) {
  for (;;) {
    const bool ended = poll().has_value();
    if (static_cast<std::size_t>(std::ranges::count(out_.text, '\n')) >= count) co_return true;
    if (ended || net::Clock::now() >= deadline) co_return false;
    co_await net::readable(events_, deadline);
  }
}

Exit Child::stop(std::chrono::milliseconds grace) {
  if (reaped_) return *exit_;
  ::kill(-pid_, SIGTERM);
  const auto deadline = net::Clock::now() + grace;
  // The pipes close once the last descendant that shares them has ended too.
  while (!poll() || (out_pipe_ >= 0 && net::Clock::now() < deadline)) {
    if (!exit_ && net::Clock::now() >= deadline) ::kill(pid_, SIGKILL);
    epoll_event event{};
    ::epoll_wait(events_, &event, 1, 20);
  }
  ::kill(-pid_, SIGKILL);
  ::waitpid(pid_, nullptr, 0);
  reaped_ = true;
  return *exit_;
}

std::filesystem::path own_executable() { return std::filesystem::read_symlink("/proc/self/exe"); }

}  // namespace vulncheck::process
