// Caps on connections. A socket can be opened only against a Lease, and only a budget issues one.
#pragma once

#include <cstddef>
#include <memory>
#include <utility>

namespace vulncheck::net {

class Lease;

class ConnectionBudget {
 public:
  ConnectionBudget(std::size_t at_once, std::size_t total);

  /// Throws Error past either cap: the plan fixes both beforehand, so that is a fault of ours.
  [[nodiscard]] Lease lease();
  [[nodiscard]] std::size_t used() const { return used_; }
  [[nodiscard]] std::size_t peak() const { return peak_; }

 private:
  std::size_t at_once_;
  std::size_t total_;
  std::size_t used_ = 0;
  std::size_t peak_ = 0;
  /// Each live lease shares this, so its use count is the number of open connections plus one.
  std::shared_ptr<bool> token_ = std::make_shared<bool>();
};

class Lease {
 public:
  Lease(Lease&&) noexcept = default;
  Lease& operator=(Lease&&) noexcept = default;
  Lease(const Lease&) = delete;
  Lease& operator=(const Lease&) = delete;
  ~Lease() = default;

 private:
  explicit Lease(std::shared_ptr<bool> token) : token_(std::move(token)) {}
  friend class ConnectionBudget;

  std::shared_ptr<bool> token_;
};

}  // namespace vulncheck::net
