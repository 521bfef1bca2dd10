// The one wait that sockets are built on.
#pragma once

#include "vulncheck/net/async.hpp"

namespace vulncheck::net {

enum class Interest { read, write, either };

/// False if the deadline came first.
Task<bool> ready(int descriptor, Interest interest, Deadline deadline);

}  // namespace vulncheck::net
