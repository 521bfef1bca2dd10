#include <utility>

#include "vulncheck/tomlfile/value.hpp"

namespace vulncheck::tomlfile {

/// A value is its type, line, key, text and number of children, and then each child. A string has its size before it.
struct Packer {
  static constexpr int width = 3;
  static_assert(max_file_size <= 1U << (8U * width));

  static void write(const Value& value, std::string& out) {
    out += static_cast<char>(value.type_) + bytes::big_endian(value.line_, width);
    for (const auto* text : {&value.key_, &value.text_}) out += bytes::big_endian(text->size(), width) + *text;
    out += bytes::big_endian(value.children_.size(), width);
    for (const Value& child : value.children_) write(child, out);
  }

  std::string_view rest;
  std::shared_ptr<const std::string> file;

  std::string_view take(std::size_t size) { return std::exchange(rest, rest.substr(size)).substr(0, size); }
  std::uint32_t number() { return static_cast<std::uint32_t>(bytes::from_big_endian(take(width))); }

  void read(Value& value) {
    value.file_ = file;
    value.type_ = static_cast<Value::Type>(take(1).front());
    value.line_ = number();
    value.key_ = take(number());
    value.text_ = take(number());
    value.children_.resize(number());
    for (Value& child : value.children_) read(child);
  }
};

std::string pack(const Value& document) {
  std::string packed;
  Packer::write(document, packed);
  return packed;
}

Value unpack(std::string_view packed, const std::string& file) {
  Value document;
  Packer{packed, std::make_shared<std::string>(file)}.read(document);
  return document;
}

}  // namespace vulncheck::tomlfile
