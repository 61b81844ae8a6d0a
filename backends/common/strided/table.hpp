// The strided kernels that every GPU has. They use plain FMA. Each vendor adds the fitted ones, for
// its own matrix instructions.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>

#include "core/steps/strided_shape.hpp"
#include "polygemm/element.hpp"

namespace polygemm::strided {

struct Entry {
  const char* family = nullptr;
  Element first = Element::f32;  ///< The second operand's element, or its real part.
  Element second = Element::f32;
  Element sums = Element::f32;  ///< The element of each part of an accumulator.
  core::StridedShape shape{};
};

/// The arguments are the shared memory that a block of those loops may have.
constexpr auto portable_entries(int tiny_bytes, int interleaved_bytes) {
  using enum core::StridedLoop;
  constexpr std::array elements{Element::f64, Element::f32, Element::c64,
                                Element::c32, Element::f16, Element::bf16};
  constexpr int for_sums = 4096;
  std::array<Entry, 6 * elements.size()> all{};
  std::size_t count = 0;
  for (const Element element : elements) {
    const int bytes = size_bytes(element);
    // A thread has about 128 bytes of registers for loads in flight, and an element takes at least
    // one register.
    const int in_flight = 128 / std::max(bytes, 4);
    const auto add = [&](const char* family, core::StridedShape shape) {
      const Element sums = component_of(element) == Element::f64 ? Element::f64 : Element::f32;
      if (shape.loop == vector) shape.shared_bytes = for_sums;
      all[count++] = {family, element, element, sums, shape};
    };
    // The loop, its threads and blocks to a processor, and a thread's rows, columns and terms.
    add("dot", {vector, 256, 3, 1, 1, in_flight / 2});
    add("dot", {vector, 128, 4, 4, 1, in_flight / 4});
    add("dot", {vector, 128, 3, 4, 4, in_flight / 8});
    add("axpy", bytes == 2 ? core::StridedShape{vector, 256, 2, 4, 1, 8, 32}
                           : core::StridedShape{vector, 256, 3, 1, 1, in_flight / 2, 32});
    add("tiny", {.loop = tiny,
                 .threads = 256,
                 .per_processor = 3,
                 .rows = is_complex(element) ? 2 : 4,
                 .cols = bytes > 4 ? 2 : 4,
                 .shared_bytes = tiny_bytes});
    // Its sums fill 64 registers.
    add("interleaved", {.loop = interleaved,
                        .threads = 256,
                        .per_processor = 2,
                        .rows = bytes == 16 ? 4 : 8,
                        .cols = bytes > 4 ? 4 : 8,
                        .shared_bytes = interleaved_bytes});
  }
  return all;
}

/// The shape of an instruction of the fitted loop.
struct AtomShape {
  int rows;
  int cols;
  int terms;
};

/// Four warps multiply, each with up to `rows` by `cols` sums, and two load. A processor holds two
/// such blocks, so one multiplies while the other stores.
constexpr core::StridedShape fitted_shape(int lanes, AtomShape atom, int rows, int cols,
                                          int shared_bytes) {
  return {.loop = core::StridedLoop::fitted,
          .threads = 6 * lanes,
          .per_processor = 2,
          .rows = rows,
          .cols = cols,
          .terms = atom.terms,
          .loading_threads = 2 * lanes,
          .atom_rows = atom.rows,
          .atom_cols = atom.cols,
          .shared_bytes = shared_bytes};
}

/// The same kernel for grouped GEMM and pointer batches. The warp-level loop has those for real
/// numbers.
constexpr Entry for_lists(Entry entry) {
  entry.shape.takes_lists = true;
  return entry;
}

template <std::size_t First, std::size_t Second>
constexpr auto joined(const std::array<Entry, First>& first,
                      const std::array<Entry, Second>& second) {
  std::array<Entry, First + Second> all{};
  std::ranges::copy(second, std::ranges::copy(first, all.begin()).out);
  return all;
}

}  // namespace polygemm::strided
