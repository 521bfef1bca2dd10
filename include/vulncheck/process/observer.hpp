// Watches a server's process tree through /proc, to find what a check leaves behind.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <map>
#include <set>
#include <string>

#include "vulncheck/model/run.hpp"

namespace vulncheck::process {

/// A descriptor that is not a socket, as its process, number and target.
using OpenFiles = std::set<std::string>;

struct Sample {
  bool alive = false;  ///< The root process.
  ProcessUsage usage;
  std::map<pid_t, OpenFiles> files;
  /// TCP sockets on the probed ports, and those that the kernel's table has dropped: after our reset, only its
  /// descriptor shows a leaked socket. A proxy's pooled upstream connections are not among them.
  std::set<std::uint64_t> client_sockets;
  bool listens = false;  ///< Some process of the tree holds a listener on a probed port.
};

struct Residual {
  std::set<std::uint64_t> sockets;
  OpenFiles files;   ///< The new ones of each process that has more than before.
  int vanished = 0;  ///< Processes.

  [[nodiscard]] int descriptors() const { return static_cast<int>(sockets.size() + files.size()); }
  [[nodiscard]] bool any() const { return descriptors() + vanished > 0; }
};

[[nodiscard]] Residual residual_between(const Sample& before, const Sample& after);
/// Drops the descriptors that have been closed by `now`.
void forget_released(Residual& residual, const Sample& now);

class Observer {
 public:
  /// Throws Error if there is no such process or its descriptors cannot be read.
  Observer(pid_t root, std::set<std::uint16_t> ports);

  [[nodiscard]] Sample sample();
  /// Whether the tree holds a TCP socket that it did not hold at the last sample. Far cheaper than a sample.
  [[nodiscard]] bool has_new_sockets();

 private:
  enum class Kind { listener, probed_listener, tcp, other };
  /// The descriptors of one process that are not sockets; its sockets' inodes go into `sockets`.
  OpenFiles scan(pid_t pid, std::map<std::uint64_t, Kind>& sockets) const;

  pid_t root_;
  std::set<std::uint16_t> ports_;
  std::set<pid_t> tree_;
  std::map<std::uint64_t, Kind> known_;
};

}  // namespace vulncheck::process
