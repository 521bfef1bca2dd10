// What libFuzzer calls. It ignores arguments that begin with two dashes, so those are ours:
//   fuzzer --target=NAME [libFuzzer's arguments]
//   fuzzer --seed-into=DIR
#include <cstdint>
#include <cstdlib>

#include "targets.hpp"
#include "vulncheck/bytes/error.hpp"
#include "vulncheck/bytes/file.hpp"

namespace vulncheck::fuzz {
namespace {

const Target* chosen = nullptr;

void write_seeds(const std::filesystem::path& folder) {
  for (const auto& [target, inputs] : seeds()) {
    std::filesystem::remove_all(folder / target);
    std::size_t number = 0;
    for (const auto& input : inputs) bytes::write_file(folder / target / std::to_string(++number), input);
    fmt::print("{:12} {:5} seeds\n", target, inputs.size());
  }
}

void take_arguments(std::span<char*> arguments) {
  for (const std::string_view argument : arguments) {
    const auto value = argument.substr(argument.find('=') + 1);
    if (argument.starts_with("--target=")) chosen = &target_named(value);
    if (argument.starts_with("--seed-into=")) {
      write_seeds(value);
      std::exit(0);
    }
  }
  if (chosen == nullptr) fail("give --target=NAME or --seed-into=DIR");
}

}  // namespace
}  // namespace vulncheck::fuzz

extern "C" int LLVMFuzzerInitialize(int* count, char*** arguments) {
  try {
    vulncheck::fuzz::take_arguments({*arguments, static_cast<std::size_t>(*count)});
  } catch (const vulncheck::Error& error) {
    fmt::print(stderr, "fuzzer: {}\n", error.what());
    std::exit(3);
  }
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  vulncheck::fuzz::check(*vulncheck::fuzz::chosen, {reinterpret_cast<const char*>(data), size});
  return 0;
}
