// HTTP/1.1 requests whose framing is a little off. Each is a plain request with a few of its parts deviating, so
// minimising one means putting parts back, and its name says what is left.
#pragma once

#include <random>
#include <string>
#include <string_view>
#include <vector>

namespace vulncheck::differential {

enum class Shape {
  length,   ///< Content-Length, over content that reads as a request.
  chunked,  ///< One chunk.
  both,     ///< Both fields. Chunking ends before content that reads as a request, and the length covers it.
};

struct Deviation {
  std::string part;
  std::string label;
  std::string text;  ///< In byte notation, in place of the part's own.
};

struct Request {
  Shape shape = Shape::length;
  std::vector<Deviation> deviations;  ///< In the order of their parts.
};

inline constexpr std::size_t max_deviations = 3;

/// The same engine state gives the same request on every platform.
[[nodiscard]] Request draw(std::mt19937_64& random);
/// Such as `chunked-size-hex-prefix`. Different requests have different names.
[[nodiscard]] std::string name_of(const Request& request);
/// The request in a case's notation, a source line for each line of it.
[[nodiscard]] std::string notation_of(const Request& request, std::string_view method);
/// The bytes of that notation for one server.
[[nodiscard]] std::string bytes_of(std::string_view notation, const std::string& authority, const std::string& path);

}  // namespace vulncheck::differential
