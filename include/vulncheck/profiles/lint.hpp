// What `corpus lint` asks of the profiles' cases, and the RFC requirements that the six corpora must witness.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "vulncheck/profiles/cases.hpp"

namespace vulncheck::profiles {

/// Each problem names its place.
[[nodiscard]] std::vector<std::string> lint(const std::vector<Case>& cases);

/// A requirement of an RFC, and the cases that test it.
struct Witness {
  std::string name;
  std::string profile;
  std::string section;
  std::vector<std::string> cases;
  std::string place;
};

/// A check of any of the six corpora.
struct Candidate {
  std::string profile;
  std::string id;
  std::vector<std::string> refs;
};

[[nodiscard]] std::vector<Witness> read_witnesses(const tomlfile::Value& document);
[[nodiscard]] std::vector<Witness> built_in_witnesses();
/// Each case named must exist in its profile and cite the section, and each profile must have a witness.
[[nodiscard]] std::vector<std::string> lint(const std::vector<Witness>& witnesses,
                                            const std::vector<Candidate>& candidates);

}  // namespace vulncheck::profiles
