#include "perf/quantize_benchmark.hpp"

#include "perf/arrays.hpp"
#include "perf/turns.hpp"
#include "verify/reference_quantizer.hpp"

namespace polygemm::perf {
namespace {

bool samples_are_right(const Operand& source, const Operand& result) {
  constexpr std::int64_t samples = 4099;
  verify::ReferenceQuantizer expected(source, 0, result.format, {});
  const ConstMatrix& values = source.values;
  for (std::int64_t sample = 1; sample <= samples; ++sample) {
    const std::int64_t row = (sample * values.rows - 1) / samples;
    const std::int64_t col = (sample * samples + values.cols - 1) % values.cols;
    if (expected.at(row, col).value() != verify::stored_factors(result, 0, row, col).value())
      return false;
  }
  return true;
}

}  // namespace

QuantizeMeasurement measure_quantize(const verify::Machine& machine,
                                     const ConstMatrix& source_shape, const Format& format) {
  const auto& [data, element, rows, cols, row_stride, col_stride, batch, batch_stride] =
      source_shape;
  OperandArrays result(preferred_layout(format, rows, cols));
  Array source({nullptr, element, rows, cols, row_stride, col_stride});
  Array duplicate(source.shape());
  source.fill(Fill::normal, Role::a);
  const std::size_t copies = copies_beyond_cache(machine, source.bytes());
  source.upload(machine, copies);
  duplicate.upload(machine, copies);
  result.upload(machine, copies);

  std::size_t turn = 0;
  std::vector<Contender> contenders;
  contenders.emplace_back(machine, [&] {
    const std::size_t copy = turn++ % copies;
    quantize(machine.queue(), source.in(copy), result.in(copy));
  });
  contenders.emplace_back(machine, [&] {
    const std::size_t copy = turn++ % copies;
    machine.start_copy(duplicate.in(copy).data, source.in(copy).data, source.bytes());
  });
  take_turns(contenders, timed_rounds);

  quantize(machine.queue(), source.in(0), result.in(0));
  result.download(machine);
  const bool reads_twice =
      format.tensor_scale || (format.scaled() && format.block.depth == Block::whole);
  const auto source_bytes = static_cast<double>(source.bytes());
  const double bytes = source_bytes * (reads_twice ? 2 : 1) +
                       static_cast<double>(result.scales.bytes()) +
                       static_cast<double>(rows * cols) * size_bits(format.element) / 8;
  const double seconds = contenders.front().seconds();
  return {seconds, bytes / seconds, 2 * source_bytes / contenders.back().seconds(),
          samples_are_right(source.in({}), result.in({}))};
}

}  // namespace polygemm::perf
