// Attention over plain or paged keys, which are read where they lie. Each query keeps its largest
// score so far, and its sums shrink whenever that grows, so no row of scores is ever whole.
#include "kernels/attention_tiles.h"
#include "simd/transposed.h"

namespace foothill {
namespace {

using namespace attention;

// With so few rows, as in decoding, most of a strip's lanes would be idle. Keys fill them instead.
constexpr int64_t kFewRows = kStrip / 2;

// The bias of some rows, for a tile of keys. Without that operand, every key is seen.
class Bias {
 public:
  Bias(const Plan& plan, const Addresses& addresses, int64_t most_rows)
      : operand_(plan, addresses, Plan::kBias),
        values_(operand_.width() ? most_rows : 0, kTileKeys) {}

  explicit operator bool() const { return operand_.width(); }

  // Returns the keys up to the last that any row sees. Most of a cache may lie beyond it.
  LOOP Range read(const Group& group, Range rows, Range keys) {
    std::fill_n(is_seen_, kTileKeys, 0);
    for (int64_t i = 0; i < rows.size(); ++i) {
      if (i && operand_.is_shared_by_heads() && !group.begins_a_query(rows.begin + i)) {
        std::memcpy(values_[i], values_[i - 1], kTileKeys * sizeof(float));
        continue;
      }
      operand_.read(group.place_of_row(rows.begin + i), keys, values_[i]);
      for (int64_t j = 0; j < kTileKeys; j += kLanes) {
        (I32::load(is_seen_ + j) | (F32::load(values_[i] + j) != -kInfinity)).store(is_seen_ + j);
      }
    }
    while (keys.size() >= kLanes && !any(I32::load(is_seen_ + keys.size() - kLanes))) {
      keys.end -= kLanes;
    }
    while (keys.size() && !is_seen_[keys.size() - 1]) --keys.end;
    return keys;
  }

  bool hides_from_all(int64_t key) const { return *this && !is_seen_[key]; }

  // Scores that are hidden become -inf even if they were NaN.
  INLINE void add_to_row(int64_t row, float* scores) const {
    for (int64_t j = 0; j < kTileKeys; j += kLanes) add(F32::load(values_[row] + j), scores + j);
  }
  INLINE void add_to_strip(int64_t first_row, int64_t keys, float (*scores)[kStrip]) const {
    for (int64_t i = 0; i < kStrip; i += kLanes) {
      for (int64_t j = 0; j < keys; j += 4) {
        const auto columns =
            load_transposed(values_[first_row + i] + j, values_.pitch * sizeof(float));
        for (int64_t k = 0; k < std::min<int64_t>(4, keys - j); ++k) {
          add(columns[k].as<float>(), scores[j + k] + i);
        }
      }
    }
  }

 private:
  static INLINE void add(const F32& bias, float* scores) {
    select(bias == -kInfinity, bias, F32::load(scores) + bias).store(scores);
  }

  Operand operand_;
  Floats values_;
  int32_t is_seen_[kTileKeys];
};

class Forward {
 public:
  Forward(const Plan& plan, const Addresses& addresses)
      : query_(plan, addresses, Plan::kQuery),
        key_(plan, addresses, Plan::kKey),
        value_(plan, addresses, Plan::kValue),
        out_(plan, addresses, Plan::kOut),
        query_rope_(plan, addresses, Plan::kQueryRope),
        key_rope_(plan, addresses, Plan::kKeyRope),
        maximum_(plan, addresses, Plan::kMaximum),
        total_(plan, addresses, Plan::kTotal),
        scale_(plan.scale),
        width_(query_.width() + query_rope_.width()),
        keys_(kTileKeys, width_),
        values_(kTileKeys, value_.width()),
        row_(1, std::max({width_, value_.width(), maximum_.width(), total_.width()})),
        few_queries_(kFewRows, width_),
        few_sums_(kFewRows, value_.width()),
        many_(many_for(plan, width_, value_.width())),
        bias_(plan, addresses, many_ ? kTileRows : kFewRows) {}

  void run(const Group& group, Range rows) {
    // Dividing by the total comes last, so values near float32's largest can overflow the sums.
    for (const float shrink : {1.0f, 0x1p-40f}) {
      if (attend(group, rows, shrink)) break;
    }
  }

 private:
  // Returns whether every result is finite. The values are multiplied by `shrink` until the end.
  bool attend(const Group& group, Range rows, float shrink) {
    const bool is_few = rows.size() <= kFewRows;
    is_few ? few_sums_.clear() : many_->sums.clear(rows.size());
    std::fill_n(maxima_, kTileRows, -kInfinity);
    std::fill_n(totals_, kTileRows, 0.0f);
    for (int64_t i = 0; i < rows.size(); ++i) {
      float* const row = is_few ? few_queries_[i] : row_[0];
      query_.read(group.place_of_row(rows.begin + i), row);
      query_rope_.read(group.place_of_row(rows.begin + i), row + query_.width());
      scale_row(row, width_, scale_);
      if (!is_few) many_->queries.set_row(i, row);
    }
    const Range seen = group.keys_seen(rows);
    for (int64_t first = seen.begin; first < seen.end; first += kTileKeys) {
      Range keys = seen.piece(first, kTileKeys);
      if (bias_) keys = bias_.read(group, rows, keys);
      if (keys.size() == 0) continue;
      read_keys(group, keys, seen, shrink);
      is_few ? add_to_few(group, rows, keys) : add_to_many(group, rows, keys);
    }
    bool is_finite = true;
    for (int64_t i = 0; i < rows.size(); ++i) {
      if (!is_few) many_->sums.get_row(i, row_[0]);
      is_finite &= write(group.place_of_row(rows.begin + i), is_few ? few_sums_[i] : row_[0],
                         maxima_[i], totals_[i], shrink);
    }
    return is_finite;
  }

  LOOP void read_keys(const Group& group, Range keys, Range seen, float shrink) {
    constexpr int64_t kAhead = 8;
    Place places[kTileKeys + kAhead];
    const Range known = seen.piece(keys.begin, kTileKeys + kAhead);
    group.for_each_key(known, [&](int64_t i, Place place) { places[i] = place; });
    for (int64_t i = 0; i < keys.size(); ++i) {
      if (i + kAhead < known.size())
        key_.fetch(places[i + kAhead]), value_.fetch(places[i + kAhead]);
      key_.read(places[i], keys_[i]);
      key_rope_.read(places[i], keys_[i] + key_.width());
      value_.read(places[i], values_[i]);
      // An unused place in a cache may hold NaN, which a weight of 0 would not cancel.
      if (bias_.hides_from_all(i)) std::fill_n(values_[i], value_.width(), 0.0f);
      if (shrink != 1) scale_row(values_[i], value_.width(), shrink);
    }
  }

  // What to subtract from the scores. While nothing is visible, they must stay -inf.
  static INLINE F32 shift_for(const F32& maximum) {
    return select(maximum == -kInfinity, 0.0f, maximum);
  }

  LOOP void add_to_many(const Group& group, Range tile, Range keys) {
    group.for_each_strip(tile, keys, [&](int64_t offset, Range rows) {
      alignas(kCacheLine) float scores[kTileKeys][kStrip], factors[kStrip];
      store_product({keys_[0], keys_.pitch, 1}, {many_->queries.at(0, offset), kStrip}, keys.size(),
                    width_, scores[0], kStrip);
      if (bias_) bias_.add_to_strip(offset, keys.size(), scores);
      group.hide(rows, keys, scores[0], kStrip);
      for (int64_t i = 0; i < kStrip; i += kLanes) {
        const F32 old_maximum = F32::load(maxima_ + offset + i);
        F32 maximum = old_maximum, total = 0.0f;
        for (int64_t j = 0; j < keys.size(); ++j) maximum = max(F32::load(scores[j] + i), maximum);
        const F32 shift = shift_for(maximum), factor = fused_exp(old_maximum - shift);
        for (int64_t j = 0; j < keys.size(); ++j) {
          const F32 weight = fused_exp(F32::load(scores[j] + i) - shift);
          weight.store(scores[j] + i);
          total = total + weight;
        }
        maximum.store(maxima_ + offset + i);
        multiply_add(F32::load(totals_ + offset + i), factor, total).store(totals_ + offset + i);
        factor.store(factors + i);
      }
      add_product({values_[0], 1, values_.pitch}, {scores[0], kStrip}, value_.width(), keys.size(),
                  many_->sums.at(0, offset), kStrip, factors);
    });
  }

  LOOP void add_to_few(const Group& group, Range rows, Range keys) {
    constexpr int kTogether = 4, kPitch = kTileKeys + kLanes;
    alignas(kCacheLine) float scores[kFewRows][kPitch] = {};
    for (int64_t j = 0; j < keys.size(); j += kTogether) {
      for (int64_t i = 0; i < rows.size(); ++i) {
        F32 sums[kTogether] = {0.0f, 0.0f, 0.0f, 0.0f};
        for (int64_t column = 0; column < width_; column += kLanes) {
          const F32 query = F32::load(few_queries_[i] + column);
#pragma GCC unroll 4
          for (int k = 0; k < kTogether; ++k) {
            sums[k] = multiply_add(query, F32::load(keys_[j + k] + column), sums[k]);
          }
        }
        sum_lanes_of_each<kTogether>(sums).store(scores[i] + j);
      }
    }
    for (int64_t i = 0; i < rows.size(); ++i) {
      if (bias_) bias_.add_to_row(i, scores[i]);
      const Range seen = group.keys_seen({rows.begin + i, rows.begin + i + 1});
      const auto within = [&](int64_t key) { return std::clamp(key, keys.begin, keys.end); };
      std::fill(scores[i], scores[i] + (within(seen.begin) - keys.begin), -kInfinity);
      std::fill(scores[i] + (within(seen.end) - keys.begin), scores[i] + kTileKeys, -kInfinity);
      weigh(i, scores[i]);
    }
    for (int64_t column = 0; column < value_.width(); column += kStrip) {
      add_product({scores[0], kPitch, 1}, {values_[0] + column, values_.pitch}, rows.size(),
                  keys.size(), few_sums_[0] + column, few_sums_.pitch);
    }
  }

  // Turns one of a few rows' scores into weights.
  INLINE void weigh(int64_t row, float* scores) {
    F32 largest = maxima_[row], total = 0.0f;
    for (int64_t j = 0; j < kTileKeys; j += kLanes) largest = max(F32::load(scores + j), largest);
    float lanes[kLanes];
    largest.store(lanes);
    const float maximum = *std::max_element(lanes, lanes + kLanes);
    const F32 shift = shift_for(maximum);
    if (maximum != maxima_[row]) {
      const float factor = fused_exp(maxima_[row] - shift).parts[0][0];
      scale_row(few_sums_[row], value_.width(), factor);
      totals_[row] *= factor;
      maxima_[row] = maximum;
    }
    for (int64_t j = 0; j < kTileKeys; j += kLanes) {
      const F32 weight = fused_exp(F32::load(scores + j) - shift);
      weight.store(scores + j);
      total = total + weight;
    }
    totals_[row] += sum_lanes(total);
  }

  // The largest score adds exp(0) = 1 to the total, which is 0 only if nothing is visible.
  INLINE bool write(Place place, float* sums, float maximum, float total, float shrink) {
    F32 check = 0.0f;
    for_each_vector_of_few({0, value_.width()}, [&](int64_t i, int64_t lanes) {
      const F32 mean = total == 0 ? 0.0f : F32::load(sums + i) / (total * shrink);
      mean.store(sums + i);
      check = check + first_lanes(mean * 0.0f, lanes);
    });
    out_.write(place, sums);
    const auto fill = [&](const Operand& statistic, float value) {
      std::fill_n(row_[0], statistic.width(), value);
      statistic.write(place, row_[0]);
    };
    // `max` has skipped any NaN score. The total shows one, but is NaN for an infinite score too.
    if (std::isnan(total) && maximum != kInfinity) maximum = total;
    fill(maximum_, total == 0 ? 0 : maximum);
    fill(total_, total);
    return !any(check != check);
  }

  // Decoding does without these, which would cost it more to clear than its own work.
  struct Many {
    Strips queries, sums;
  };

  static std::optional<Many> many_for(const Plan& plan, int64_t width, int64_t value_width) {
    const auto is_few = [&](const Sequence& sequence) {
      return sequence.queries * plan.group <= kFewRows;
    };
    if (std::all_of(plan.sequences.begin(), plan.sequences.end(), is_few)) return std::nullopt;
    return Many{Strips(width), Strips(value_width)};
  }

  Operand query_, key_, value_, out_, query_rope_, key_rope_, maximum_, total_;
  float scale_;
  int64_t width_;  // of a query, with its rope
  Floats keys_, values_, row_, few_queries_, few_sums_;
  std::optional<Many> many_;
  Bias bias_;
  alignas(kCacheLine) float maxima_[kTileRows], totals_[kTileRows];
};

}  // namespace

template <>
void run_kernel<kIsa>(const AttentionPlan& plan, const Addresses& addresses) {
  if (plan.is_backward) return backward(plan, addresses);
  const Blocks blocks = checked_blocks(plan, addresses);
  // Each tile is a group and its first row. In causal attention the last are longest, so they lead.
  std::vector<std::pair<int64_t, int64_t>> tiles;
  for (int64_t index = 0; index < plan.key_heads * int64_t(plan.sequences.size()); ++index) {
    for (int64_t tile = ceil_div(Group(plan, blocks, index).rows(), kTileRows); tile-- > 0;) {
      tiles.emplace_back(index, tile * kTileRows);
    }
  }
  share_out<Forward>(plan, addresses, tiles.size(), [&](Forward& worker, int64_t item) {
    const Group group(plan, blocks, tiles[item].first);
    worker.run(group, Range{0, group.rows()}.piece(tiles[item].second, kTileRows));
  });
}

}  // namespace foothill
