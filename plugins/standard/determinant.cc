// Det, by Gaussian elimination with partial pivoting.
#include <cmath>

#include "plugins/standard/operators.h"

namespace lithe::standard {
namespace {

// Eliminating a matrix of this order takes about 0.1 ms. Copying it accounts for that work.
constexpr std::int64_t kMaxUninterruptedOrder = 64;

// Calls `add_work` with the length of each row that it updates.
template <class AddWork>
double compute_determinant(double* matrix, std::int64_t n, AddWork add_work) {
  double product = 1;
  for (std::int64_t step = 0; step < n; ++step) {
    double* const diagonal_row = matrix + step * n;
    double* pivot = diagonal_row;
    for (double* row = diagonal_row + n; row < matrix + n * n; row += n) {
      if (std::abs(row[step]) > std::abs(pivot[step]) || std::isnan(row[step])) pivot = row;
    }
    if (pivot[step] == 0) return 0;
    if (pivot != diagonal_row)
      std::swap_ranges(diagonal_row + step, diagonal_row + n, pivot + step);
    product *= pivot == diagonal_row ? diagonal_row[step] : -diagonal_row[step];
    for (double* row = diagonal_row + n; row < matrix + n * n; row += n) {
      const double factor = row[step] / diagonal_row[step];
      for (std::int64_t i = step + 1; i < n; ++i) row[i] -= factor * diagonal_row[i];
      add_work(n - step);
    }
  }
  return product;
}

// The input is float64.
struct Det {
  void shape(Shapes& shapes) const {
    Shape x = shapes.input(0);
    shapes.require(x[-1], LITHE_EQUAL, x[-2], "the column count of a square matrix");
    shapes.output(LITHE_FLOAT64, x.pop_back().pop_back());
  }

  void run(Call call, In<double> x, Out<double> y) const {
    if (y.size() == 0) return;
    const std::int64_t n = x.shape().back();
    const Work work{.flops = 16 * x.size() * n, .bytes = 8 * y.size(), .scratch_bytes = 8 * n * n};
    call.parallel_for(y.size(), work, [&](std::int64_t begin, std::int64_t end, void* scratch) {
      Poller poller(call);
      auto* matrix = static_cast<double*>(scratch);
      for (std::int64_t i = begin; i < end; ++i) {
        poller.for_each_block(n * n, [&](std::int64_t first, std::int64_t last) {
          std::copy_n(x.data() + i * n * n + first, last - first, matrix + first);
        });
        y[i] = n <= kMaxUninterruptedOrder
                   ? compute_determinant(matrix, n, [](std::int64_t) {})
                   : compute_determinant(matrix, n,
                                         [&](std::int64_t length) { poller.add_work(length); });
      }
    });
  }
};

constexpr std::array kOperators{define<Det>(kDomain, "Det")};

}  // namespace

Definitions get_determinant_operators() { return kOperators; }

}  // namespace lithe::standard
