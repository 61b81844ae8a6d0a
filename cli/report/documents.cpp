#include "cli/report/documents.hpp"

#include <fmt/ranges.h>

#include <algorithm>

#include "cli/plots/markup.hpp"
#include "cli/plots/svg.hpp"
#include "cli/report/charts.hpp"
#include "cli/report/page.hpp"
#include "cli/report/tables.hpp"

namespace polygemm::cli::report {
namespace {

struct Section {
  std::string title;
  std::string words;
  std::vector<Table> tables;
  std::vector<Chart> charts{};
};

std::vector<Section> sections_of(const Comparison& comparison, bool with_charts) {
  const auto if_wanted = [&](const auto& make) {
    return with_charts ? make(comparison) : decltype(make(comparison)){};
  };
  const Sweep sweep = if_wanted(sweep_of);
  std::vector<Section> sections{
      {"Devices",
       "A figure in italics, after a ≈, comes from the cost model. All others were measured.",
       {devices_table(comparison)}},
      {"Speed by format",
       "Dense TFLOP/s, as a geometric mean over each group's shapes. The peer is the vendor's "
       "library, timed in the same run.",
       {groups_table(comparison, false)}},
      {"Rooflines",
       "Each product's speed, against its operations for each byte of A, B and D. The grey lines "
       "are the dense peaks and the memory's bandwidth. Only an emulated product can lie above its "
       "own.",
       {},
       if_wanted(rooflines)},
      {"Share of the dense peak",
       "For each format's best product. The peak is that of the element which the kernel "
       "multiplies, or which it emulates.",
       {shares_table(comparison)}},
      {"Error against speed",
       "The worst error of the sums and the output, relative to |A||B|, for operands that are "
       "already in their format. A bound is far above what is usually found. What rounding normal "
       "data to the format adds is relative to D, and the same on every device.",
       {errors_table(comparison)},
       if_wanted(errors_against_speed)},
      {"Waves of tiles",
       "Speed falls wherever the last wave of tiles leaves processors idle. This is " +
           sweep.words + ". bench --sweep measures such a run.",
       {},
       sweep.charts},
      {"Speed by shape", "Dense TFLOP/s.", {products_table(comparison, false)}},
      {"Sparse products",
       "Sparse TFLOP/s, which count the zeros of a 2:4 operand. They are in none of the figures "
       "above.",
       {groups_table(comparison, true), products_table(comparison, true)}},
  };
  for (Section& section : sections)
    std::erase_if(section.tables, [](const Table& table) { return table.rows.empty(); });
  std::erase_if(sections,
                [](const Section& own) { return own.tables.empty() && own.charts.empty(); });
  return sections;
}

/// The first cell of a row, and each heading, is a name and no figure.
std::string html_of(const Cell& cell, bool is_a_name) {
  const auto bar = [](const char* kind, double share) {
    return share > 0
               ? fmt::format(R"(<span class="{}" style="width:{:.1f}%"></span>)", kind, 100 * share)
               : "";
  };
  return fmt::format("<{0}{1}>{2}{3}{4}{5}{6}</{0}>", is_a_name ? "th" : "td",
                     cell.is_predicted ? R"( class="predicted")" : "",
                     cell.is_predicted && !is_a_name ? "≈" : "", escaped(cell.text),
                     bar("bar", cell.bar), bar("bar peer", cell.peer_bar),
                     cell.note.empty() ? "" : " <small>" + escaped(cell.note) + "</small>");
}

std::string html_of(const Table& table) {
  // The page's script shows the others, a page at a time.
  constexpr std::size_t rows_shown = 50;
  std::string html = R"(<div class="table"><table><thead><tr>)";
  for (const Cell& cell : table.headings) html += html_of(cell, true);
  html += "</tr></thead><tbody>\n";
  std::size_t count = 0;
  for (const std::vector<Cell>& row : table.rows) {
    html += ++count > rows_shown ? "<tr hidden>" : "<tr>";
    for (const Cell& cell : row) html += html_of(cell, &cell == row.data());
    html += "</tr>\n";
  }
  return html + "</tbody></table></div>\n";
}

std::string markdown_text(std::string_view words) {
  std::string result;
  for (const char letter : words) {
    if (std::string_view("\\`*_[]|~$!").find(letter) != std::string_view::npos) result += '\\';
    result += letter;
  }
  return escaped(result);
}

std::string markdown_of(const std::vector<Cell>& row, bool is_of_headings) {
  std::string line = "|";
  for (const Cell& cell : row) {
    std::string words = markdown_text(cell.text);
    if (cell.is_predicted)
      words = fmt::format("*{}{}*", is_of_headings || &cell == row.data() ? "" : "≈", words);
    line += fmt::format(" {}{} |", words,
                        cell.note.empty() ? "" : " (" + markdown_text(cell.note) + ")");
  }
  return line + "\n";
}

/// A spreadsheet would run a cell that starts like a formula, even in quotes.
std::string csv_text(const std::string& words) {
  const std::size_t first = words.find_first_not_of(' ');
  const bool is_a_formula =
      first != std::string::npos &&
      std::string_view("=+-@\t\r\n").find(words[first]) != std::string_view::npos;
  std::string cell = is_a_formula ? "'" : "";
  for (const char letter : words) cell.append(letter == '"' ? 2 : 1, letter);
  return words.find_first_of(",;\"\t\r\n") == std::string::npos ? cell
                                                                : fmt::format("\"{}\"", cell);
}

std::string csv_number(double value) { return value > 0 ? fmt::format("{:.6g}", value) : ""; }

std::string csv_line(const Column& column, const Line& line, const Figure& figure) {
  const Product& product = line.item ? line.item->product : line.product;
  const perf::Shape& shape = product.shape;
  const auto in_one_of_two = [&](const std::string& cell) {
    return column.is_predicted ? "," + cell : cell + ",";
  };
  return fmt::format(
      "{},{},{},{},{},{},{},{},{},{},{},{},{},{},{},{},{},{},{},{}\n", csv_text(column.label),
      column.basis(), csv_text(figure.product.shape.group), shape.m, shape.n, shape.k, shape.batch,
      csv_text(product.format), csv_text(line.kind), line.is_sparse ? "sparse" : "dense",
      csv_text(figure.kernel), csv_text(figure.emulation), in_one_of_two(csv_number(figure.tflops)),
      in_one_of_two(figure.worst_error ? fmt::format("{:.3g}", *figure.worst_error) : ""),
      csv_number(figure.spread), csv_number(figure.joules), csv_text(figure.peer),
      csv_number(figure.peer_tflops), csv_number(figure.peak_tflops),
      csv_number(figure.peak_tflops > 0 && !line.is_sparse ? figure.tflops / figure.peak_tflops
                                                           : 0));
}

}  // namespace

std::string to_html(const Comparison& comparison) {
  std::string links;
  std::string body;
  int number = 0;
  for (const Section& section : sections_of(comparison, true)) {
    links += fmt::format(R"(<a href="#section-{}">{}</a> )", ++number, section.title);
    body += fmt::format("<section id=\"section-{}\"><h2>{}</h2><p>{}</p>\n", number, section.title,
                        escaped(section.words));
    if (!section.charts.empty()) {
      body += R"(<div class="charts">)";
      for (const Chart& chart : section.charts) body += draw(chart) + "\n";
      body += "</div>\n";
    }
    for (const Table& table : section.tables) body += html_of(table);
    body += "</section>\n";
  }
  constexpr std::string_view place = "<!-- sections -->";
  return std::string(page).replace(page.find(place), place.size(),
                                   "<nav>" + links + "</nav>\n" + body);
}

std::string to_markdown(const Comparison& comparison) {
  std::string text = "# Results\n\n<!-- Written by polygemm report. -->\n";
  for (const Section& section : sections_of(comparison, false)) {
    text += fmt::format("\n## {}\n\n{}\n", section.title, section.words);
    for (const Table& table : section.tables) {
      text += fmt::format("\n{}|{}|\n", markdown_of(table.headings, true),
                          fmt::join(std::vector<std::string>(table.headings.size(), "---"), "|"));
      for (const std::vector<Cell>& row : table.rows) text += markdown_of(row, false);
    }
  }
  return text;
}

std::string to_csv(const Comparison& comparison) {
  std::string text =
      "device,basis,group,m,n,k,batch,format,product,density,kernel,emulation,measured_tflops,"
      "predicted_tflops,measured_error,error_bound,spread,joules,peer,peer_tflops,"
      "dense_peak_tflops,share_of_dense_peak\n";
  for (const Column& column : comparison.columns()) {
    for (const auto& [line, figure] : column.figures)
      text += csv_line(column, comparison.lines()[line], figure);
  }
  return text;
}

std::string to_svg(const Comparison& comparison) {
  constexpr double longest_bar = 330;
  constexpr int pitch = 17;
  const Table table = groups_table(comparison, false);
  constexpr int letter_width = 7;
  int bars_start = 290;
  for (const std::vector<Cell>& row : table.rows) {
    const auto letters = static_cast<int>(row.front().text.size() + row.front().note.size());
    bars_start = std::max(bars_start, 40 + letter_width * letters);
  }
  const int width = bars_start + 590;
  svg::Canvas canvas;
  double y = 22;
  const auto write = [&](double x, const std::string& words, bool is_predicted = false) {
    canvas.text({x, y}, words, {{"font-style", is_predicted ? "italic" : ""}});
  };
  const auto bar = [&](std::size_t column, double x, double length) {
    const char* const colour = colour_of(column - 1);
    const bool is_hollow = table.headings[column].is_predicted;
    canvas.rectangle({x, y - 10, length, 12}, {{"stroke", colour},
                                               {"fill", is_hollow ? "none" : colour},
                                               {"stroke-dasharray", is_hollow ? "4 2" : ""}});
  };
  write(12,
        "Dense TFLOP/s, as a geometric mean. Each format has its own scale, and a black tick marks "
        "the peer.");
  for (std::size_t column = 1; column < table.headings.size(); ++column) {
    y += pitch;
    const Cell& heading = table.headings[column];
    bar(column, 12, 20);
    write(40, heading.text + ", " + heading.note, heading.is_predicted);
  }
  for (const std::vector<Cell>& row : table.rows) {
    y += pitch + 8;
    write(12, row.front().text + "; " + row.front().note);
    y -= pitch;
    for (std::size_t column = 1; column < row.size(); ++column) {
      const Cell& cell = row[column];
      if (cell.text.empty()) continue;
      y += pitch;
      bar(column, bars_start, longest_bar * cell.bar);
      if (cell.peer_bar > 0) {
        const double x = bars_start + longest_bar * cell.peer_bar;
        canvas.line({x, y - 12}, {x, y + 4}, {{"stroke", "black"}, {"stroke-width", 2}});
      }
      write(
          bars_start + longest_bar * std::max(cell.bar, cell.peer_bar) + 8,
          (cell.is_predicted ? "≈" : "") + cell.text + (cell.note.empty() ? "" : ", " + cell.note),
          cell.is_predicted);
    }
  }
  return canvas.file(width, y + pitch, "Dense TFLOP/s by format");
}

}  // namespace polygemm::cli::report
