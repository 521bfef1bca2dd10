# Script behind vulncheck_embed: writes the text FILES, named relative to ROOT, as a C++ table.
set(table "")
foreach(file IN LISTS FILES)
  file(RELATIVE_PATH name ${ROOT} ${file})
  file(READ ${file} text)
  string(APPEND table "{\"${name}\", R\"embedded(${text})embedded\"sv},\n")
endforeach()
file(WRITE ${OUTPUT} "#include <span>
#include <vulncheck/bytes/file.hpp>
namespace vulncheck::embedded {
std::span<const bytes::EmbeddedFile> ${SYMBOL}() {
using namespace std::string_view_literals;
static constexpr bytes::EmbeddedFile files[] = {
${table}};
return files;
}
}
")
