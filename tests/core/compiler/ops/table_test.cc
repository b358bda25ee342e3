#include "core/compiler/ops/table.h"

#include <gtest/gtest.h>

#include <cstdlib>
#include <fstream>
#include <sstream>

namespace lithe::ops {
namespace {

// One section for each domain, and one row for each initial letter.
std::string format_table_as_markdown() {
  std::string text;
  const Operator* previous = nullptr;
  for (const Operator& entry : get_operators()) {
    const bool starts_domain = previous == nullptr || previous->domain != entry.domain;
    const bool starts_row = starts_domain || previous->name[0] != entry.name[0];
    if (previous != nullptr) text += starts_domain ? " |\n\n" : starts_row ? " |\n" : ", ";
    if (starts_domain) {
      text += fmt::format("### {}\n\n| | Operators |\n| --- | --- |\n",
                          entry.domain.empty() ? "ai.onnx" : entry.domain);
    }
    if (starts_row) text += fmt::format("| {} | ", entry.name[0]);
    text += fmt::format("`{}` {}", entry.name, entry.since);
    previous = &entry;
  }
  return text + " |\n";
}

TEST(OperatorTable, HasOneEntryForEachOperator) {
  for (const Operator& entry : get_operators()) {
    EXPECT_EQ(find_operator(entry.domain, entry.name), &entry) << entry.name;
  }
}

TEST(OperatorTable, MatchesTheDocs) {
  std::ostringstream page;
  page << std::ifstream(LITHE_OPERATORS_PAGE).rdbuf();
  const std::string expected =
      page.str().substr(0, page.str().find("### ")) + format_table_as_markdown();
  if (std::getenv("LITHE_UPDATE_DOCS") != nullptr) std::ofstream(LITHE_OPERATORS_PAGE) << expected;
  EXPECT_EQ(page.str(), expected);
}

}  // namespace
}  // namespace lithe::ops
