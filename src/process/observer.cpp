#include "vulncheck/process/observer.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "vulncheck/bytes/error.hpp"
#include "vulncheck/net/sockets.hpp"

namespace vulncheck::process {
namespace {

/// Empty if the process has gone, which can happen at any moment.
std::string read_proc(const std::string& path) {
  std::array<char, 16384> block;
  const int descriptor = ::open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) return {};
  const auto size = ::read(descriptor, block.data(), block.size());
  ::close(descriptor);
  return {block.data(), static_cast<std::size_t>(std::max<ssize_t>(size, 0))};
}

template <typename Visit>
void each_entry(const std::string& folder, Visit visit) {
  DIR* listing = ::opendir(folder.c_str());
  if (listing == nullptr) return;
  while (const dirent* entry = ::readdir(listing)) {
    if (entry->d_name[0] != '.') visit(::dirfd(listing), static_cast<const char*>(entry->d_name));
  }
  ::closedir(listing);
}

std::uint64_t number_after(const std::string& status, std::string_view label) {
  const auto at = status.find(label);
  return at == std::string::npos ? 0 : std::strtoull(status.c_str() + at + label.size(), nullptr, 10);
}

/// Adds a live process and its descendants.
void add_tree(pid_t pid, std::set<pid_t>& tree, ProcessUsage& usage) {
  const auto folder = fmt::format("/proc/{}/", pid);
  const auto stat = read_proc(folder + "stat");
  // proc(5): after the name come the state and, twelfth and thirteenth, user and system time.
  const auto fields = bytes::split(std::string_view(stat).substr(stat.rfind(')') + 1), ' ');
  if (fields.size() < 13 || fields[0] == "Z" || !tree.insert(pid).second) return;
  const auto status = read_proc(folder + "status");
  ++usage.processes;
  usage.cpu_ticks += bytes::to_number(fields[11]).value_or(0) + bytes::to_number(fields[12]).value_or(0);
  usage.threads += static_cast<int>(number_after(status, "\nThreads:"));
  usage.rss_kib += number_after(status, "\nVmRSS:");
  usage.hwm_kib += number_after(status, "\nVmHWM:");
  each_entry(folder + "task", [&](int /*folder*/, const char* thread) {
    for (const auto& child : bytes::split(read_proc(fmt::format("{}task/{}/children", folder, thread)), ' ')) {
      add_tree(static_cast<pid_t>(bytes::to_number(child).value_or(0)), tree, usage);
    }
  });
}

}  // namespace

Residual residual_between(const Sample& before, const Sample& after) {
  Residual residual;
  std::ranges::set_difference(after.client_sockets, before.client_sockets,
                              std::inserter(residual.sockets, residual.sockets.end()));
  for (const auto& [pid, files] : before.files) {
    const auto now = after.files.find(pid);
    if (now == after.files.end()) {
      ++residual.vanished;
    } else if (now->second.size() > files.size()) {
      std::ranges::set_difference(now->second, files, std::inserter(residual.files, residual.files.end()));
    }
  }
  return residual;
}

void forget_released(Residual& residual, const Sample& now) {
  std::erase_if(residual.sockets, [&](std::uint64_t inode) { return !now.client_sockets.contains(inode); });
  std::erase_if(residual.files, [&](const std::string& file) {
    return std::ranges::none_of(now.files, [&](const auto& process) { return process.second.contains(file); });
  });
}

Observer::Observer(pid_t root, std::set<std::uint16_t> ports) : root_(root), ports_(std::move(ports)) {
  if (::access(fmt::format("/proc/{}/fd", root).c_str(), R_OK) == 0) return;
  if (errno == ENOENT) fail("there is no process {}", root);
  fail("cannot read /proc/{}/fd: {}; run as the server's user", root, std::strerror(errno));
}

OpenFiles Observer::scan(pid_t pid, std::map<std::uint64_t, Kind>& sockets) const {
  constexpr std::string_view socket_prefix = "socket:[";
  const auto folder = fmt::format("/proc/{}/fd/", pid);
  OpenFiles files;
  each_entry(folder, [&](int listing, const char* name) {
    std::array<char, 64> link{};
    if (::readlinkat(listing, name, link.data(), link.size() - 1) < 0) return;
    if (!std::string_view(link.data()).starts_with(socket_prefix)) {
      files.insert(fmt::format("{} {} {}", pid, name, link.data()));
      return;
    }
    const auto inode = std::strtoull(link.data() + socket_prefix.size(), nullptr, 10);
    if (const auto known = known_.find(inode); known != known_.end()) {
      sockets.insert(*known);
    } else if (::getxattr((folder + name).c_str(), "system.sockprotoname", link.data(), link.size()) > 0) {
      sockets[inode] = bytes::contains(std::string_view(link.data(), 5), "TCP") ? Kind::tcp : Kind::other;
    }
  });
  return files;
}

bool Observer::has_new_sockets() {
  std::map<std::uint64_t, Kind> sockets;
  for (const pid_t pid : tree_) scan(pid, sockets);
  return std::ranges::any_of(sockets,
                             [&](const auto& one) { return one.second == Kind::tcp && !known_.contains(one.first); });
}

Sample Observer::sample() {
  Sample sample;
  tree_.clear();
  add_tree(root_, tree_, sample.usage);
  sample.alive = !tree_.empty();
  std::map<std::uint64_t, Kind> sockets;
  for (const pid_t pid : tree_) {
    sample.files[pid] = scan(pid, sockets);
    sample.usage.descriptors += static_cast<int>(sample.files[pid].size());
  }
  sample.usage.descriptors += static_cast<int>(sockets.size());

  for (const auto& [inode, kind] : sockets) {
    if (kind == Kind::tcp) sample.client_sockets.insert(inode);
  }
  using State = net::TcpSocket::State;
  for (const auto& socket : sample.client_sockets.empty() ? std::vector<net::TcpSocket>{} : net::tcp_sockets()) {
    if (!sample.client_sockets.contains(socket.inode)) continue;
    const bool probed = ports_.contains(socket.local_port);
    if (socket.state == State::listening) sockets[socket.inode] = probed ? Kind::probed_listener : Kind::listener;
    if (socket.state == State::listening || !probed) sample.client_sockets.erase(socket.inode);
    sample.usage.established += socket.state == State::established ? 1 : 0;
    sample.usage.close_wait += socket.state == State::close_wait ? 1 : 0;
  }
  sample.listens = std::ranges::any_of(sockets, [](const auto& one) { return one.second == Kind::probed_listener; });
  known_ = std::move(sockets);
  return sample;
}

}  // namespace vulncheck::process
