#include "cli/files/scipy_sparse.hpp"

#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <vector>

#include "cli/files/npy.hpp"

namespace polygemm::cli {
namespace {

/// A complex number gives two.
std::vector<double> numbers_in(Tensor array) {
  array.element = component_of(array.element);
  array.shape = {std::ssize(array.bytes) / size_bytes(array.element)};
  if (array.bytes.empty()) return {};
  const Tensor wide = widened(array, Element::f64);
  std::vector<double> numbers(array.shape.front());
  std::memcpy(numbers.data(), wide.bytes.data(), wide.bytes.size());
  return numbers;
}

class SparseParts {
 public:
  SparseParts(const std::string& path, const OpenPart& open) : path_(path), open_(open) {}

  [[noreturn]] void fail(const std::string& fault) const {
    bad_input("'{}' is a damaged sparse matrix: {}", path_, fault);
  }

  /// Its three letters are all that follows the header.
  [[nodiscard]] std::string format() const {
    const std::unique_ptr<Input> part = open_("format");
    return part->read_text(std::max<std::uint64_t>(part->size(), 3) - 3, 3, "the format");
  }

  [[nodiscard]] Tensor list(const std::string& name) const {
    const std::unique_ptr<Input> part = open_(name);
    if (!part) fail(fmt::format("it lacks the array '{}'", name));
    Tensor array = read_npy(*part);
    if (array.shape.size() != 1) fail(fmt::format("'{}' is no vector", name));
    return array;
  }

  [[nodiscard]] Extents indices(const std::string& name, std::int64_t count,
                                std::int64_t end) const {
    const std::vector<double> numbers = numbers_in(list(name));
    if (std::ssize(numbers) != count)
      fail(fmt::format("'{}' has {} numbers in place of {}", name, numbers.size(), count));
    for (const double number : numbers) {
      if (number < 0 || number >= static_cast<double>(end) || number != std::floor(number))
        fail(fmt::format("'{}' holds {}, which is not from 0 to {}", name, number, end - 1));
    }
    return {numbers.begin(), numbers.end()};
  }

  /// The row of each entry in CSR, or its column in CSC.
  [[nodiscard]] Extents lines_of_entries(std::int64_t lines, std::int64_t entries) const {
    const Extents starts = indices("indptr", lines + 1, entries + 1);
    if (starts.front() != 0 || starts.back() != entries || !std::ranges::is_sorted(starts))
      fail(fmt::format("'indptr' does not rise from 0 to {}", entries));
    Extents result;
    for (std::int64_t line = 0; line < lines; ++line) result.resize(starts[line + 1], line);
    return result;
  }

 private:
  const std::string& path_;
  const OpenPart& open_;
};

}  // namespace

Tensor read_scipy_sparse(const std::string& path, const OpenPart& open) {
  const SparseParts parts(path, open);
  const std::string format = parts.format();
  if (format != "csr" && format != "csc" && format != "coo")
    bad_input("'{}' is a sparse matrix, but not CSR, CSC or COO; convert it with tocsr()", path);
  const Tensor data = parts.list("data");
  const std::int64_t count = data.shape.front();
  Tensor dense{is_complex(data.element) ? Element::c64 : Element::f64,
               parts.indices("shape", 2, std::int64_t{1} << 52)};
  const std::size_t bytes = bytes_of(dense.shape, size_bytes(dense.element), path);
  const std::int64_t height = dense.shape[0];
  const std::int64_t width = dense.shape[1];
  if (bytes / sysconf(_SC_PAGESIZE) > static_cast<std::size_t>(sysconf(_SC_PHYS_PAGES))) {
    bad_input(
        "as a dense matrix, the {}x{} of '{}' takes {} bytes, which is more than the host has",
        height, width, path, bytes);
  }
  const bool is_listed = format == "coo";
  const Extents rows = format == "csr"
                           ? parts.lines_of_entries(height, count)
                           : parts.indices(is_listed ? "row" : "indices", count, height);
  const Extents cols = format == "csc" ? parts.lines_of_entries(width, count)
                                       : parts.indices(is_listed ? "col" : "indices", count, width);
  const std::vector<double> numbers = numbers_in(data);
  const std::int64_t each = is_complex(data.element) ? 2 : 1;
  dense.bytes.resize(bytes);
  for (std::int64_t index = 0; index < std::ssize(numbers); ++index) {
    const std::int64_t place =
        (rows[index / each] * width + cols[index / each]) * each + index % each;
    double sum = 0;
    std::memcpy(&sum, &dense.bytes[place * sizeof sum], sizeof sum);
    sum += numbers[index];
    std::memcpy(&dense.bytes[place * sizeof sum], &sum, sizeof sum);
  }
  return dense;
}

}  // namespace polygemm::cli
