#include "core/runtime/tuning_file.hpp"

#include <span>

#include "core/base/layout.hpp"
#include "core/base/table_file.hpp"
#include "core/base/text.hpp"

namespace polygemm::core {
namespace {

constexpr TableKind kind{"tuning", "1",
                         "m,n,k,batch,a_format,b_format,out_format,layout,accuracy,kernel,device"};
constexpr std::size_t key_columns = 9;
constexpr std::size_t first_format_column = 4;
constexpr std::size_t format_columns = 3;

/// Rewrites a format, or two with a > between them, in the canonical names that `tuning_key` uses.
std::string respelled(std::string_view formats) {
  const std::size_t arrow = formats.find('>');
  try {
    std::string first = to_string(parse_format(formats.substr(0, arrow)));
    if (arrow == std::string_view::npos) return first;
    return text(first, '>', to_string(parse_format(formats.substr(arrow + 1))));
  } catch (const Error&) {
    // Some formats that a program can build have a description, but no name that can be parsed.
    return std::string(formats);
  }
}

std::string formats_of(const TunedOperand& operand) {
  return operand.stored.format == operand.used
             ? to_string(operand.used)
             : text(to_string(operand.stored.format), ">", to_string(operand.used));
}

}  // namespace

std::string tuning_key(const TunedOperand& a, const TunedOperand& b, const ConstMatrix& d,
                       const Accuracy& accuracy, Batching batching) {
  using std::to_string;
  const auto letter = [](bool is_column_major) { return is_column_major ? 'c' : 'r'; };
  const auto values_of = [](const Operand& operand) {
    return operand.format.sparse() ? operand.compressed.kept : operand.values;
  };
  // The host does not know how groups are laid out.
  const std::string layout =
      batching == Batching::groups
          ? "groups"
          : text(letter(runs_down_columns(values_of(a.stored))),
                 letter(!runs_down_columns(transposed(values_of(b.stored)))),
                 letter(runs_down_columns(d)), batching == Batching::pointers ? "-pointers" : "");
  return text(to_string(d.rows), ',', to_string(d.cols), ',', to_string(a.stored.values.cols), ',',
              to_string(d.batch), ',', formats_of(a), ',', formats_of(b), ',', name(d.element), ',',
              layout, ',', to_string(accuracy));
}

Tuning read_tuning(const std::string& path) {
  Tuning tuning;
  for (TableRow& row : read_table(kind, path)) {
    for (std::string& formats : std::span(row).subspan(first_format_column, format_columns))
      formats = respelled(formats);
    std::string key = row.front();
    for (std::size_t column = 1; column < key_columns; ++column) key += ',' + row[column];
    tuning[{row.back(), key}] = row[key_columns];
  }
  return tuning;
}

std::string spell_tuning(const Tuning& tuning) {
  std::vector<TableRow> rows;
  rows.reserve(tuning.size());
  for (const auto& [place, kernel] : tuning) rows.push_back({place.second, kernel, place.first});
  return spell_table(kind, rows);
}

}  // namespace polygemm::core
