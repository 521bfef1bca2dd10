// The fuzz targets without libFuzzer: on their seeds, on the inputs that once broke them, and on seeded variations.
#include <gtest/gtest.h>
#include <rapidcheck.h>

#include <algorithm>
#include <sstream>

#include "targets.hpp"
#include "vulncheck/bytes/file.hpp"
#include "vulncheck/bytes/notation.hpp"

namespace vulncheck::fuzz {
namespace {

const std::vector<std::string>& seeds_of(const Target& target) {
  static const Seeds all = seeds();
  return all.at(std::string(target.name));
}

/// RapidCheck's own entry points take their seed from the environment or the clock.
void expect_property(const std::function<void()>& property) {
  rc::detail::TestParams parameters;
  parameters.seed = 9112;
  parameters.maxSuccess = 200;
  const auto result = rc::detail::checkTestable(property, rc::detail::TestMetadata{}, parameters);
  std::ostringstream message;
  rc::detail::printResultMessage(result, message);
  EXPECT_TRUE(result.is<rc::detail::SuccessResult>()) << message.str();
}

std::size_t number_below(std::size_t bound) {
  return *rc::gen::resize(rc::kNominalSize, rc::gen::inRange<std::size_t>(0, bound));
}

std::string any_bytes() {
  std::string bytes(number_below(80), '\0');
  // Half come from the few that mean something in notation.
  for (char& octet : bytes)
    octet = number_below(2) == 0 ? "\\${}:xn \n"[number_below(9)] : static_cast<char>(number_below(256));
  return bytes;
}

TEST(NotationProperty, AnyBytesRoundTrip) {
  expect_property([] {
    const auto bytes = any_bytes();
    RC_ASSERT(bytes::render(bytes::to_notation(bytes)) == bytes);
  });
}

TEST(DecoderProperty, TheResultDoesNotDependOnHowTheInputIsSplit) {
  for (const Target& target : targets()) {
    if (!target.incremental) continue;
    expect_property([&] {
      const auto& seeds = seeds_of(target);
      std::string input = seeds[number_below(seeds.size())];
      for (auto edits = number_below(3); edits > 0; --edits) {
        const auto at = number_below(input.size());
        input[at] = static_cast<char>(number_below(256));
      }
      check(target, input, {1 + number_below(3), 1 + number_below(12), 1 + number_below(100)});
    });
  }
}

TEST(DecoderProperty, ADecoderThatDependsOnTheSplitIsCaught) {
  const Target careless{"careless", [](const Pieces& pieces) { return std::string(pieces[0]); }, true};
  EXPECT_THROW(check(careless, "more than one piece"), std::logic_error);
}

TEST(FuzzSeeds, EveryTargetHasSomeThatItAccepts) {
  for (const Target& target : targets()) {
    const auto accepted = [&](const std::string& seed) { return !target.decode({seed}).empty(); };
    EXPECT_TRUE(std::ranges::any_of(seeds_of(target), accepted)) << target.name;
  }
}

TEST(FuzzCrashes, NoSavedInputBreaksItsTargetAgain) {
  for (const auto& file : std::filesystem::recursive_directory_iterator(FUZZ_CRASHES)) {
    if (file.is_directory()) continue;
    const Target& target = target_named(file.path().parent_path().filename().string());
    EXPECT_NO_THROW(check(target, bytes::read_file(file.path(), bytes::max_rendered))) << file.path();
  }
}

}  // namespace
}  // namespace vulncheck::fuzz
