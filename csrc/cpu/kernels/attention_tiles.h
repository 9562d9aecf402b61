// What attention and its backward share: tiles of float32, their product, and where rows lie.
//
// The query heads that share a key head are taken together, so each key is converted once for all
// of them. Row r of such a group is query r / group, of its head r % group.
//
// Scores are kept transposed, with a query in each lane. So a softmax runs down the columns, and
// needs no sums across lanes.
#pragma once

#include <atomic>
#include <cmath>

#include "float_rows.h"
#include "indices.h"
#include "kernels/attention.h"
#include "simd/fused.h"
#include "threads.h"

namespace foothill {
inline namespace FOOTHILL_ISA {
namespace attention {

using Plan = AttentionPlan;

// The product keeps a block of so many rows and vectors in registers.
constexpr int kBlockRows = kIsa == Isa::avx512 ? 12 : kIsa == Isa::baseline ? 2 : 6;
constexpr int kBlockVectors = kIsa == Isa::avx512 ? 2 : 1;
constexpr int64_t kStrip = kBlockVectors * kLanes;

constexpr int64_t kTileKeys = 48, kTileRows = 128;
constexpr float kInfinity = std::numeric_limits<float>::infinity();

// A matrix of floats, at first zeros, whose rows can be read in whole strips.
class Floats {
 public:
  Floats(int64_t rows, int64_t columns)
      : pitch(round_up(columns, kStrip) + kLanes), size_(rows * pitch), values_(size_) {
    clear();
  }

  float* operator[](int64_t row) const { return values_.data() + row * pitch; }
  void clear() const { std::fill_n(values_.data(), size_, 0.0f); }

  const int64_t pitch;  // with a spare vector, so that rows do not share sets of the cache

 private:
  int64_t size_;
  Buffer<float> values_;
};

// A tile's rows, transposed, a strip at a time: element (row, column) is at(column, row).
class Strips {
 public:
  explicit Strips(int64_t width) : width_(width), values_(width * kTileRows) { clear(); }

  float* at(int64_t column, int64_t row) const {
    return values_.data() + (row / kStrip * width_ + column) * kStrip + row % kStrip;
  }
  void clear(int64_t rows = kTileRows) const {
    std::fill_n(values_.data(), width_ * round_up(rows, kStrip), 0.0f);
  }

  void set_row(int64_t row, const float* values) const {
    float* const first = at(0, row);
    for (int64_t i = 0; i < width_; ++i) first[i * kStrip] = values[i];
  }
  void get_row(int64_t row, float* values) const {
    const float* const first = at(0, row);
    for (int64_t i = 0; i < width_; ++i) values[i] = first[i * kStrip];
  }

 private:
  int64_t width_;
  Buffer<float> values_;
};

// A product's left operand. Its elements are broadcast, so it may have any strides.
struct Left {
  const float* data;
  int64_t row_step, depth_step;
};

// A strip of its right operand.
struct Right {
  const float* data;
  int64_t depth_step;
};

// Calls take(row, column, sums) for each vector of left @ right, from the row `first` on.
template <int kRows = kBlockRows, class F>
INLINE void multiply(Left left, Right right, int64_t rows, int64_t depth, F take,
                     int64_t first = 0) {
  for (; first + kRows <= rows; first += kRows) {
    F32 sums[kRows * kBlockVectors];
#pragma GCC unroll 24
    for (F32& sum : sums) sum = 0.0f;
    const float *a = left.data + first * left.row_step, *b = right.data;
#pragma GCC unroll 2
    for (int64_t k = 0; k < depth; ++k, a += left.depth_step, b += right.depth_step) {
#pragma GCC unroll 24
      for (int i = 0; i < kRows * kBlockVectors; ++i) {
        sums[i] = multiply_add(a[i / kBlockVectors * left.row_step],
                               F32::load(b + i % kBlockVectors * kLanes), sums[i]);
      }
    }
#pragma GCC unroll 24
    for (int i = 0; i < kRows * kBlockVectors; ++i) {
      take(first + i / kBlockVectors, i % kBlockVectors * kLanes, sums[i]);
    }
  }
  if constexpr (kRows > 1) {
    multiply<(kRows > 4 ? kRows - kRows / 3 : kRows / 2)>(left, right, rows, depth, take, first);
  }
}

// Writes a strip of left @ right to `out`, whose rows are `pitch` apart.
LOOP inline void store_product(Left left, Right right, int64_t rows, int64_t depth, float* out,
                               int64_t pitch) {
  multiply(left, right, rows, depth, [=](int64_t row, int64_t column, const F32& sums) {
    sums.store(out + row * pitch + column);
  });
}

// Adds it instead. With `factors`, each column of `out` is first multiplied by its own.
LOOP inline void add_product(Left left, Right right, int64_t rows, int64_t depth, float* out,
                             int64_t pitch, const float* factors = nullptr) {
  multiply(left, right, rows, depth, [=](int64_t row, int64_t column, const F32& sums) {
    float* const address = out + row * pitch + column;
    const F32 old = F32::load(address);
    (factors ? multiply_add(old, F32::load(factors + column), sums) : old + sums).store(address);
  });
}

INLINE void scale_row(float* values, int64_t count, float factor) {
  for (int64_t i = 0; i < count; i += kLanes) (F32::load(values + i) * factor).store(values + i);
}

// The keys that any of these queries sees.
inline Range keys_seen_by(const Sequence& sequence, Range queries) {
  const int64_t begin = std::clamp<int64_t>(queries.begin + sequence.lowest, 0, sequence.keys);
  if (queries.size() == 0 || sequence.lowest > sequence.highest) return {begin, begin};
  return {begin, std::clamp(queries.end + sequence.highest, begin, sequence.keys)};
}

// The block of each key, for each sequence. Only entries that some query needs are read.
using Blocks = std::vector<std::vector<int64_t>>;

inline Blocks checked_blocks(const Plan& plan, const Addresses& addresses) {
  Blocks all(plan.sequences.size());
  for (size_t i = 0; plan.paging && i < all.size(); ++i) {
    const auto& [table, blocks, size] = *plan.paging;
    const Range keys = keys_seen_by(plan.sequences[i], {0, plan.sequences[i].queries});
    if (keys.size() == 0) continue;
    all[i].resize(ceil_div(keys.end, size));
    const char* const row = addresses[Plan::kBlockTable] + table.rows.offset(i);
    for (size_t j = keys.begin / size; j < all[i].size(); ++j) {
      all[i][j] = checked_index(table.type, row + table.columns.offset(j), 0, blocks);
    }
  }
  return all;
}

struct Place {
  int64_t batch, head, position;
};

// One sequence's key head, with the query heads that share it.
class Group {
 public:
  Group(const Plan& plan, const Blocks& blocks, int64_t index)
      : sequence(plan.sequences[index / plan.key_heads]),
        blocks_(blocks[index / plan.key_heads]),
        key_head_(index % plan.key_heads),
        size_(plan.group),
        block_size_(plan.paging ? plan.paging->block_size : 0) {}

  int64_t rows() const { return sequence.queries * size_; }

  bool begins_a_query(int64_t row) const { return row % size_ == 0; }

  Place place_of_row(int64_t row) const {
    return {sequence.batch, key_head_ * size_ + row % size_, sequence.first_query + row / size_};
  }

  // Calls visit(index within the range, place) for each key.
  template <class F>
  INLINE void for_each_key(Range keys, F visit) const {
    for (int64_t key = keys.begin; key < keys.end;) {
      Place place{sequence.batch, key_head_, sequence.first_key + key};
      int64_t end = keys.end;
      if (block_size_) {
        place = {blocks_[key / block_size_], key_head_, key % block_size_};
        end = std::min(end, key - place.position + block_size_);
      }
      for (; key < end; ++key, ++place.position) visit(key - keys.begin, place);
    }
  }

  Range keys_seen(Range rows) const {
    return keys_seen_by(sequence, {rows.begin / size_, (rows.end - 1) / size_ + 1});
  }

  // Sets to -inf those of a strip's scores, (keys, rows), that lie outside the window.
  INLINE void hide(Range rows, Range keys, float* scores, int64_t pitch) const {
    const auto sees_all = [&](int64_t row) {
      const Range seen = keys_seen({row, row + 1});
      return seen.begin <= keys.begin && keys.end <= seen.end;
    };
    if (sees_all(rows.begin) && sees_all(rows.end - 1)) return;
    int32_t begins[kStrip] = {}, ends[kStrip] = {};
    for (int64_t i = 0; i < rows.size(); ++i) {
      const Range seen = keys_seen({rows.begin + i, rows.begin + i + 1});
      begins[i] = std::clamp<int64_t>(seen.begin - keys.begin, 0, kTileKeys);
      ends[i] = std::clamp<int64_t>(seen.end - keys.begin, 0, kTileKeys);
    }
    for (int64_t i = 0; i < kStrip; i += kLanes) {
      const I32 begin = I32::load(begins + i), end = I32::load(ends + i);
      for (int32_t key = 0; key < keys.size(); ++key) {
        float* const address = scores + key * pitch + i;
        select((begin < key + 1) & (end > key), F32::load(address), -kInfinity).store(address);
      }
    }
  }

  // Calls visit(offset in the tile, its rows) for each strip of a tile that sees any of the keys.
  template <class F>
  INLINE void for_each_strip(Range tile, Range keys, F visit) const {
    for (int64_t first = tile.begin; first < tile.end; first += kStrip) {
      const Range rows = tile.piece(first, kStrip), seen = keys_seen(rows);
      if (seen.begin < keys.end && keys.begin < seen.end) visit(first - tile.begin, rows);
    }
  }

  const Sequence& sequence;

 private:
  const std::vector<int64_t>& blocks_;
  int64_t key_head_, size_, block_size_;
};

// One thread's access to an operand. An absent one has a width of 0, and nothing is done with it.
class Operand {
 public:
  Operand(const Plan& plan, const Addresses& addresses, Plan::Operand which)
      : heads_(plan.operands[which]),
        address_(addresses[which]),
        width_(heads_ ? heads_->columns.count() : 0),
        bytes_(heads_ ? width_ * size_of(heads_->type) : 0) {
    if (heads_) rows_.emplace(heads_->type, heads_->columns, width_);
  }

  int64_t width() const { return width_; }

  INLINE void read(Place place, float* values) const {
    if (width_) rows_->read(start(place), {0, width_}, values);
  }
  INLINE void read(Place place, Range columns, float* values) const {
    rows_->read(start(place), columns, values);
  }
  INLINE void write(Place place, const float* values) const {
    if (width_) rows_->write(start(place), {0, width_}, values);
  }

  // A head's rows lie far apart, so the processor does not fetch the next ones by itself.
  INLINE void fetch(Place place) const {
    const char* const row = width_ ? start(place) : nullptr;
    for (int64_t byte = 0; byte < bytes_; byte += kCacheLine) prefetch(row, byte);
  }

  bool is_shared_by_heads() const { return heads_->head_stride == 0; }

 private:
  INLINE char* start(Place place) const {
    return address_ + place.batch * heads_->batch_stride + place.head * heads_->head_stride +
           place.position * heads_->position_stride;
  }

  const std::optional<Heads>& heads_;
  char* address_;
  int64_t width_, bytes_;
  std::optional<FloatRows> rows_;
};

// Calls work(worker, item) for each item. Items differ in size, so a free thread takes the next.
template <class Worker, class F>
void share_out(const Plan& plan, const Addresses& addresses, int64_t items, F work) {
  // An expanded view can be so wide that the size of a tile would overflow.
  for (const std::optional<Heads>& heads : plan.operands) {
    if (heads && heads->columns.count() > int64_t{1} << 30) throw std::bad_alloc();
  }
  double scores = 0;
  for (const Sequence& sequence : plan.sequences) scores += 1.0 * sequence.queries * sequence.keys;
  const double products = scores * plan.key_heads * plan.group;
  const int64_t width = plan.operands[Plan::kQuery]->columns.count();
  Team<Worker> team(threads_for(items, 2 * products * width), plan, addresses);
  std::atomic<int64_t> next{0};
  team.split({0, team.size()}, [&](Worker& worker, Range) {
    for (int64_t item; (item = next++) < items;) work(worker, item);
  });
}

void backward(const Plan&, const Addresses&);

}  // namespace attention
}  // namespace FOOTHILL_ISA
}  // namespace foothill
