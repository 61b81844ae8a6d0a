#include "cli/cases.hpp"

#include <algorithm>
#include <map>
#include <optional>
#include <tuple>

#include "cli/files/shapes.hpp"
#include "interop/files/bad_input.hpp"
#include "interop/files/words.hpp"

namespace polygemm::cli {
namespace {

std::vector<Product> products_of(const BenchArguments& arguments, std::vector<Product> products) {
  if (arguments.names_shapes()) products.clear();
  if (!arguments.shapes_file.empty()) products = read_products(arguments.shapes_file);
  const auto group_of = [](const Product& product) { return product.shape.group; };
  for (const std::string& group : arguments.groups) {
    if (std::ranges::count(products, group, group_of) == 0)
      bad_input("--group is '{}', but no shape in the file has that group", group);
  }
  std::erase_if(products, [&](const Product& product) {
    return !arguments.groups.empty() &&
           std::ranges::count(arguments.groups, group_of(product)) == 0;
  });
  if (arguments.first && *arguments.first < std::ssize(products)) products.resize(*arguments.first);
  for (const std::string& spelling : arguments.shapes) products.push_back({parse_shape(spelling)});
  for (const perf::Shape& shape : arguments.sweep ? sweep_shapes() : std::vector<perf::Shape>())
    products.push_back({shape});
  return products;
}

/// Each product on each kind of data that the arguments name.
std::vector<Product> on_each_data(const BenchArguments& arguments, std::vector<Product> products) {
  if (arguments.data.empty()) return products;
  const bool takes_all = std::ranges::count(arguments.data, "all") > 0;
  std::vector<Product> all;
  for (const std::string& data : takes_all ? data_names() : arguments.data) {
    for (const Product& product : products) all.emplace_back(product).data = in_small_letters(data);
  }
  return all;
}

}  // namespace

std::vector<Case> cases_of(const BenchArguments& arguments, const Choices& choices,
                           std::vector<Product> unnamed) {
  const std::vector<Product> products =
      on_each_data(arguments, products_of(arguments, std::move(unnamed)));
  std::vector<Case> cases;
  for (const std::string& format :
       arguments.formats.empty() ? std::vector<std::string>(1) : arguments.formats) {
    for (Product product : products) {
      const perf::Shape& shape = product.shape;
      if (std::min({shape.m, shape.n, shape.k, shape.batch}) == 0)
        bad_input("{} is empty, so it has no speed", spell_shape(shape));
      for (const auto& [word, flag] : {std::tie(product.format, format),
                                       {product.out_format, choices.out_format},
                                       {product.stored_format, arguments.stored_format},
                                       {product.layout, arguments.layout},
                                       {product.accuracy, choices.accuracy},
                                       {product.emulation, choices.emulation},
                                       {product.kernel, choices.kernel}}) {
        if (!flag.empty()) word = flag;
      }
      if (arguments.beta != 0) product.beta = arguments.beta;
      cases.push_back(case_of(product));
    }
  }
  return cases;
}

std::vector<Product> usual_products(bool is_on_the_cpu) {
  std::vector<Product> products;
  for (const std::int64_t factor : {1, 2, 4}) {
    const std::int64_t side = factor * (is_on_the_cpu ? 256 : 2048);
    products.push_back({{"square", side, side, side}});
  }
  return products;
}

void require_plannable(const std::vector<Case>& cases, const Queue& queue) {
  std::map<std::string, std::optional<Error>> refusals;
  for (const Case& item : cases) {
    const auto [entry, is_new] = refusals.try_emplace(kind_of(item));
    if (!is_new && !entry->second) continue;
    try {
      plan_of(item, queue);
      entry->second.reset();
    } catch (const Error& error) {
      entry->second = error;
    }
  }
  for (const auto& [kind, refusal] : refusals) {
    if (refusal) throw Error(*refusal);
  }
}

}  // namespace polygemm::cli
