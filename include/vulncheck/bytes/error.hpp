// The one exception that ends a command with a message and exit code 3.
#pragma once

#include <fmt/core.h>

#include <stdexcept>
#include <utility>

namespace vulncheck {

/// The work cannot go on. The message says what was seen and what to do next.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

template <typename... Args>
[[noreturn]] void fail(fmt::format_string<Args...> message, Args&&... args) {
  throw Error(fmt::format(message, std::forward<Args>(args)...));
}

}  // namespace vulncheck
