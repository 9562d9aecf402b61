// y = a * sigmoid(a) * b, and its gradients.
#include "kernels/swiglu.h"

#include <numeric>

#include "rows.h"
#include "simd/silu.h"
#include "threads.h"

namespace foothill {
namespace {

// Wider rows are cut into segments of this many columns, which threads can share.
constexpr int64_t kSegment = 16384;
constexpr int64_t kReadAheadBytes = 1024;

// A 16-bit `a` has so few values that looking silu up beats computing it, unless vectors are wide.
template <class Format>
constexpr bool kLooksUp = Format::kSize == 2 && kIsa != Isa::avx512;

template <class Format>
OUTLINE const float* silu_table() {
  static float values[1 << 16];
  static const float* const filled = [] {
    for (int first = 0; first < 1 << 16; first += kLanes) {
      uint16_t codes[kLanes];
      std::iota(codes, codes + kLanes, first);
      silu(Format::load(reinterpret_cast<const char*>(codes))).store(values + first);
    }
    return values;
  }();
  return filled;
}

// table[code] for a vector of 16-bit codes. Plain loads are faster than a gather instruction.
INLINE F32 look_up_codes(const float* table, const char* codes) {
  return F32::from_parts([&](int part) {
    F32::Part values{};
#pragma GCC unroll 16
    for (int lane = 0; lane < F32::kPartLanes; ++lane) {
      uint16_t code;
      std::memcpy(&code, codes + (part * F32::kPartLanes + lane) * sizeof code, sizeof code);
      values[lane] = table[code];
    }
    return values;
  });
}

// A tile on each half of x, or of its gradient.
struct Halves {
  Halves(const Matrix& matrix, char* address, int64_t rows, int64_t columns)
      : a(matrix, address, rows, columns),
        b(matrix, address, rows, columns),
        ahead(matrix, kReadAheadBytes),
        height(matrix.rows.count() / 2) {}

  Range of_b(Range rows) const { return {height + rows.begin, height + rows.end}; }
  void read(Range rows, Range columns) { a.read(rows, columns), b.read(of_b(rows), columns); }
  void place(Range rows, Range columns) { a.place(rows, columns), b.place(of_b(rows), columns); }
  void write() { a.write(), b.write(); }

  Tile a, b;
  Lookahead ahead;
  int64_t height;
};

class Forward {
 public:
  Forward(const SwigluPlan& plan, const Addresses& addresses, int64_t rows, int64_t columns)
      : x_(plan.x, addresses[0], rows, columns), y_(plan.y, addresses[1], rows, columns) {}

  template <class Format>
  LOOP void run(Range rows, Range columns, bool streams) {
    x_.read(rows, columns);
    y_.place(rows, columns);
    [[maybe_unused]] const float* table = nullptr;
    if constexpr (kLooksUp<Format>) table = silu_table<Format>();
    for (int64_t i = 0; i < rows.size(); ++i) {
      const char* const row = x_.a.starts()[i];
      const RowReader<Format> as(row, x_.ahead), bs(x_.b.starts()[i], x_.ahead);
      fill_rows<Format>({y_.starts()[i]}, columns.size(), streams, [&](int64_t j, auto lanes) {
        if constexpr (kLooksUp<Format> && std::is_same_v<decltype(lanes), AllLanes>) {
          as.fetch_ahead(j);
          return std::array{look_up_codes(table, row + j * Format::kSize) * bs(j, lanes)};
        } else {
          return std::array{silu(as(j, lanes)) * bs(j, lanes)};
        }
      });
    }
    y_.write();
  }

 private:
  Halves x_;
  Tile y_;
};

class Backward {
 public:
  Backward(const SwigluBackwardPlan& plan, const Addresses& addresses, int64_t rows,
           int64_t columns)
      : grad_y_(plan.grad_y, addresses[0], rows, columns),
        ahead_(plan.grad_y, kReadAheadBytes),
        x_(plan.x, addresses[1], rows, columns),
        grad_x_(plan.grad_x, addresses[2], rows, columns) {}

  template <class Format>
  LOOP void run(Range rows, Range columns, bool streams) {
    grad_y_.read(rows, columns);
    x_.read(rows, columns);
    grad_x_.place(rows, columns);
    for (int64_t i = 0; i < rows.size(); ++i) {
      const RowReader<Format> grads(grad_y_.starts()[i], ahead_);
      const RowReader<Format> as(x_.a.starts()[i], x_.ahead), bs(x_.b.starts()[i], x_.ahead);
      char* const halves[] = {grad_x_.a.starts()[i], grad_x_.b.starts()[i]};
      fill_rows<Format>(halves, columns.size(), streams, [&](int64_t j, auto lanes) {
        const F32 a = as(j, lanes), grad = grads(j, lanes);
        const F32 sigmoid = 1.0f / one_plus_exp_of_minus(a);
        const F32 slope = sigmoid * (1.0f + a * (1.0f - sigmoid));
        return std::array{grad * slope * bs(j, lanes), grad * (a * sigmoid)};
      });
    }
    grad_x_.write();
  }

 private:
  Tile grad_y_;
  Lookahead ahead_;
  Halves x_, grad_x_;
};

// `half` has the shape of y. So many of its size are moved in all, and so many are written.
template <class Worker, class Plan>
void run_in_segments(const Plan& plan, const Addresses& addresses, const Matrix& half,
                     int64_t tile_rows, int moved, int written) {
  const int64_t height = half.rows.count(), width = half.columns.count();
  if (height == 0 || width == 0) return;
  const int64_t items = height * ceil_div(width, kSegment);
  const double bytes = static_cast<double>(height) * width * size_of(half.type);
  Team<Worker> team(threads_for(items, moved * bytes), plan, addresses, std::min(tile_rows, height),
                    std::min(width, kSegment));
  with_float_format(half.type, [&](auto format) {
    team.split({0, items}, [&](Worker& worker, Range share) {
      with_faster_stores(share, items, written * bytes, width, [&](Range piece, bool streams) {
        for (int64_t item = piece.begin; item < piece.end;) {
          const int64_t count = std::min(tile_rows, piece.end - item);
          const Range rows = Range{0, height}.piece(item % height, count);
          const Range columns = Range{0, width}.piece(item / height * kSegment, kSegment);
          worker.template run<decltype(format)>(rows, columns, streams);
          item += rows.size();
        }
      });
    });
  });
}

}  // namespace

template <>
void run_kernel<kIsa>(const SwigluPlan& plan, const Addresses& addresses) {
  const int64_t rows = rows_for_all(plan.y.columns.count(), plan.x, plan.y);
  run_in_segments<Forward>(plan, addresses, plan.y, rows, 3, 1);
}

template <>
void run_kernel<kIsa>(const SwigluBackwardPlan& plan, const Addresses& addresses) {
  const int64_t rows = rows_for_all(plan.x.columns.count(), plan.grad_y, plan.x, plan.grad_x);
  run_in_segments<Backward>(plan, addresses, plan.grad_y, rows, 5, 2);
}

}  // namespace foothill
