// Sends the same requests to two servers and finds those on whose end they disagree.
//
// Routes and statuses differ between servers, so the measure is how many further requests a server finds behind the
// first: the follow-up, any that it reads out of the content, or none because it gave up.
#pragma once

#include <array>
#include <cstdint>
#include <filesystem>

#include "vulncheck/model/run.hpp"
#include "vulncheck/net/async.hpp"
#include "vulncheck/net/gate.hpp"

namespace vulncheck::differential {

struct Search {
  std::array<net::Endpoint, 2> servers;  ///< Cleartext. A saved case accepts what the first one does.
  std::uint64_t seed = 1;
  std::size_t count = 0;
  net::Seconds patience{};       ///< For the end of one exchange.
  std::filesystem::path folder;  ///< For the case files.
};

/// Adds a row to the run, and saves a case file, for each distinct disagreement as soon as it is minimised.
/// Throws Error if a server does not answer plain pipelined requests, since nothing could be told from it.
net::Task<> search(const Search& plan, Run& run);

}  // namespace vulncheck::differential
