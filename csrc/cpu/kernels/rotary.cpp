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

struct Row {
  const char *x, *cos, *sin;
  char* y;
  int64_t width;
  Lookahead ahead;
  bool streams;
};

// Element 2j is paired with 2j + 1.
template <class Format, class Table, bool kTransposes>
INLINE void rotate_neighbours(const Row& row) {
  const RowReader<Format> xs(row.x, row.ahead);
  fill_rows<Format>({row.y}, row.width, row.streams, [&](int64_t j, auto lanes) {
    const F32 x = xs(j, lanes), cos = load<Table>(row.cos, j, lanes);
    const F32 sin = load<Table>(row.sin, j, lanes);
    return std::array{kTransposes ? x * cos - turn_neighbours(x * sin)
                                  : x * cos + turn_neighbours(x) * sin};
  });
}

// Element j is paired with j + width / 2.
template <class Format, class Table, bool kTransposes>
INLINE void rotate_halves(const Row& row) {
  const int64_t half = row.width / 2;
  const RowReader<Format> as(row.x, row.ahead), bs(row.x + half * Format::kSize, row.ahead);
  char* const halves[] = {row.y, row.y + half * Format::kSize};
  fill_rows<Format>(halves, half, row.streams, [&](int64_t j, auto lanes) {
    const auto at = [&](const char* table, int64_t i) { return load<Table>(table, j + i, lanes); };
    const F32 a = as(j, lanes), b = bs(j, lanes);
    const F32 a_cos = a * at(row.cos, 0), b_cos = b * at(row.cos, half);
    return kTransposes ? std::array{a_cos + b * at(row.sin, half), b_cos - a * at(row.sin, 0)}
                       : std::array{a_cos - b * at(row.sin, 0), b_cos + a * at(row.sin, half)};
  });
}

class Worker {
 public:
  Worker(const RotaryPlan& plan, const Addresses& addresses, int64_t tile_rows)
      : width_(plan.x.columns.count()),
        interleaves_(plan.interleaves),
        ahead_(plan.x, kReadAheadBytes),
        x_(plan.x, addresses[0], tile_rows, width_),
        cos_(plan.cos, addresses[1], tile_rows, width_),
        sin_(plan.sin, addresses[2], tile_rows, width_),
        y_(plan.y, addresses[3], tile_rows, width_) {}

  template <class Format, class Table, bool kTransposes>
  LOOP void run(Range rows, bool streams) {
    for (Tile* tile : {&x_, &cos_, &sin_}) tile->read(rows, {0, width_});
    y_.place(rows, {0, width_});
    for (int64_t i = 0; i < rows.size(); ++i) {
      const Row row{x_.starts()[i], cos_.starts()[i], sin_.starts()[i], y_.starts()[i],
                    width_,         ahead_,           streams};
      interleaves_ ? rotate_neighbours<Format, Table, kTransposes>(row)
                   : rotate_halves<Format, Table, kTransposes>(row);
    }
    y_.write();
  }

 private:
  int64_t width_;
  bool interleaves_;
  Lookahead ahead_;
  Tile x_, cos_, sin_, y_;
};

}  // namespace

template <>
void run_kernel<kIsa>(const RotaryPlan& plan, const Addresses& addresses) {
  const int64_t height = plan.x.rows.count(), width = plan.x.columns.count();
  if (height == 0 || width == 0) return;
  void (Worker::*run)(Range, bool) = nullptr;
  with_float_format(plan.x.type, [&](auto format) {
    with_float_format(plan.cos.type, [&](auto table) {
      using Format = decltype(format);
      using Table = decltype(table);
      run =
          plan.transposes ? &Worker::run<Format, Table, true> : &Worker::run<Format, Table, false>;
    });
  });
  const int64_t tile_rows =
      std::min(height, rows_for_all(width, plan.x, plan.cos, plan.sin, plan.y));
  const double bytes = static_cast<double>(height) * width * size_of(plan.x.type);
  Team<Worker> team(threads_for(height, 2 * bytes), plan, addresses, tile_rows);
  team.split({0, height}, [&](Worker& worker, Range share) {
    with_faster_stores(share, height, bytes, width, [&](Range piece, bool streams) {
      for (int64_t first = piece.begin; first < piece.end; first += tile_rows) {
        (worker.*run)(piece.piece(first, tile_rows), streams);
      }
    });
  });
}

}  // namespace foothill
