// y = x * cos + turn(x) * sin, where turn makes each pair (a, b) into (-b, a).
// Its transpose is y = x * cos - turn(x * sin).
#include "kernels/rotary.h"

#include "rows.h"
#include "threads.h"

namespace foothill {
namespace {

constexpr int64_t kReadAheadBytes = 2048;

template <class Part, int... kLane>
INLINE Part turn_part(Part part, std::integer_sequence<int, kLane...>) {
  return SHUFFLE(part, part, (kLane ^ 1)...) * Part{(kLane % 2 ? 1.0f : -1.0f)...};
}

INLINE F32 turn_neighbours(const F32& values) {
  return F32::from_parts([&](int i) {
    return turn_part(values.parts[i], std::make_integer_sequence<int, F32::kPartLanes>{});
  });
}

// The tables are float32 by now.
struct Row {
  const char *x, *cos, *sin;
  char* y;
};

// Element 2j is paired with 2j + 1.
template <class Format, bool kTransposes>
INLINE void rotate_neighbours(const Row row, int64_t width, const Lookahead ahead, bool streams) {
  const RowReader<Format> xs(row.x, ahead);
  fill_rows<Format>({row.y}, width, streams, [&](int64_t j, auto lanes) {
    const F32 x = xs(j, lanes), cos = load<Float32>(row.cos, j), sin = load<Float32>(row.sin, j);
    return std::array{kTransposes ? x * cos - turn_neighbours(x * sin)
                                  : x * cos + turn_neighbours(x) * sin};
  });
}

// Element j is paired with j + width / 2.
template <class Format, bool kTransposes>
INLINE void rotate_halves(const Row row, int64_t width, const Lookahead ahead, bool streams) {
  const int64_t half = width / 2;
  const RowReader<Format> as(row.x, ahead), bs(row.x + half * Format::kSize, ahead);
  fill_rows<Format>(
      {row.y, row.y + half * Format::kSize}, half, streams, [&](int64_t j, auto lanes) {
        const auto at = [&](const char* table, int64_t i) { return load<Float32>(table, j + i); };
        const F32 a = as(j, lanes), b = bs(j, lanes);
        const F32 a_cos = a * at(row.cos, 0), b_cos = b * at(row.cos, half);
        return kTransposes ? std::array{a_cos + b * at(row.sin, half), b_cos - a * at(row.sin, 0)}
                           : std::array{a_cos - b * at(row.sin, 0), b_cos + a * at(row.sin, half)};
      });
}

// The cosines or the sines. All of a token's heads share a row, so it is converted only once.
class Table {
 public:
  Table(const Matrix& matrix, char* address, int64_t tile_rows)
      : width_(matrix.columns.count()),
        tile_(matrix, address, tile_rows, width_),
        values_(width_ + kLanes) {
    with_float_format(matrix.type, [&](auto format) { convert_ = load_row<decltype(format)>; });
    std::fill_n(values_.data() + width_, kLanes, 0.0f);
  }

  void read(Range rows) {
    tile_.read(rows, {0, width_});
    converted_ = nullptr;
  }

  INLINE const char* row(int64_t i) {
    if (tile_.starts()[i] != converted_)
      convert_(converted_ = tile_.starts()[i], values_.data(), width_);
    return reinterpret_cast<const char*>(values_.data());
  }

 private:
  int64_t width_;
  Tile tile_;
  Buffer<float> values_;
  decltype(&load_row<Float32>) convert_ = nullptr;
  const char* converted_ = nullptr;
};

class Worker {
 public:
  Worker(const RotaryPlan& plan, const Addresses& addresses, int64_t tile_rows)
      : width_(plan.x.columns.count()),
        ahead_(plan.x, kReadAheadBytes),
        x_(plan.x, addresses[0], tile_rows, width_),
        y_(plan.y, addresses[3], tile_rows, width_),
        cos_(plan.cos, addresses[1], tile_rows),
        sin_(plan.sin, addresses[2], tile_rows) {}

  template <class Format, bool kInterleaves, bool kTransposes>
  LOOP void run(Range rows, bool streams) {
    const int64_t width = width_;
    const Lookahead ahead = ahead_;
    x_.read(rows, {0, width});
    cos_.read(rows);
    sin_.read(rows);
    y_.place(rows, {0, width});
    for (int64_t i = 0; i < rows.size(); ++i) {
      const Row row{x_.starts()[i], cos_.row(i), sin_.row(i), y_.starts()[i]};
      kInterleaves ? rotate_neighbours<Format, kTransposes>(row, width, ahead, streams)
                   : rotate_halves<Format, kTransposes>(row, width, ahead, streams);
    }
    y_.write();
  }

 private:
  int64_t width_;
  Lookahead ahead_;
  Tile x_, y_;
  Table cos_, sin_;
};

template <class Format, bool kInterleaves>
auto loop_for(const RotaryPlan& plan) {
  return plan.transposes ? &Worker::run<Format, kInterleaves, true>
                         : &Worker::run<Format, kInterleaves, false>;
}

}  // namespace

template <>
void run_kernel<kIsa>(const RotaryPlan& plan, const Addresses& addresses) {
  const int64_t height = plan.x.rows.count(), width = plan.x.columns.count();
  if (height == 0 || width == 0) return;
  void (Worker::*run)(Range, bool) = nullptr;
  with_float_format(plan.x.type, [&](auto format) {
    using Format = decltype(format);
    run = plan.interleaves ? loop_for<Format, true>(plan) : loop_for<Format, false>(plan);
  });
  const int64_t tile_rows =
      std::min(height, rows_for_all(width, plan.x, plan.cos, plan.sin, plan.y));
  const double bytes = static_cast<double>(height) * width * size_of(plan.x.type);
  // Lines of x that are rotated in place are in the cache already, so streaming would gain nothing.
  const double streamable = addresses[0] == addresses[3] ? 0 : bytes;
  Team<Worker> team(threads_for(height, 2 * bytes), plan, addresses, tile_rows);
  team.split({0, height}, [&](Worker& worker, Range share) {
    with_faster_stores(share, height, streamable, width, [&](Range piece, bool streams) {
      for (int64_t first = piece.begin; first < piece.end; first += tile_rows) {
        (worker.*run)(piece.piece(first, tile_rows), streams);
      }
    });
  });
}

}  // namespace foothill
