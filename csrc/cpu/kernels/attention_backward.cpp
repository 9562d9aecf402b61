// The gradients of attention. Each tile's weights are computed again, from the statistics:
//
//   grad_scores = weights * (grad_out @ value.T - sum(grad_out * out))
//   grad_query = grad_scores @ key;  grad_key = grad_scores.T @ query;  grad_value = weights.T @
//   grad_out
//
// A thread takes a whole group, since all of its rows add to the gradients of the same keys.
#include "kernels/attention_tiles.h"

namespace foothill {
inline namespace FOOTHILL_ISA {
namespace attention {
namespace {

int64_t most_keys(const Plan& plan) {
  int64_t most = 0;
  for (const Sequence& sequence : plan.sequences) most = std::max(most, sequence.keys);
  return most;
}

class Backward {
 public:
  Backward(const Plan& plan, const Addresses& addresses)
      : query_(plan, addresses, Plan::kQuery),
        key_(plan, addresses, Plan::kKey),
        value_(plan, addresses, Plan::kValue),
        out_(plan, addresses, Plan::kOut),
        maximum_(plan, addresses, Plan::kMaximum),
        total_(plan, addresses, Plan::kTotal),
        grad_out_(plan, addresses, Plan::kGradOut),
        grad_query_(plan, addresses, Plan::kGradQuery),
        grad_key_(plan, addresses, Plan::kGradKey),
        grad_value_(plan, addresses, Plan::kGradValue),
        scale_(plan.scale),
        width_(query_.width()),
        value_width_(value_.width()),
        row_(1, std::max({width_, value_width_, maximum_.width(), total_.width()})),
        keys_(kTileKeys, width_),
        values_(kTileKeys, value_width_),
        queries_(kTileRows, width_),
        grads_(kTileRows, value_width_),
        weights_(kTileKeys, kTileRows),
        grad_scores_(kTileKeys, kTileRows),
        key_sums_(most_keys(plan), width_),
        value_sums_(most_keys(plan), value_width_),
        query_strips_(width_),
        grad_strips_(value_width_),
        query_sums_(width_) {}

  void run(const Group& group) {
    // Every gradient is linear in grad_out. If one overflows, that is divided until the end.
    if (differentiate(group, 1)) return;
    if (const float factor = headroom(group); factor > 1) differentiate(group, factor);
  }

 private:
  // Returns whether every gradient is finite.
  bool differentiate(const Group& group, float factor) {
    const Range all_rows{0, group.rows()}, all_keys{0, group.sequence.keys};
    std::fill(key_sums_[0], key_sums_[all_keys.end], 0.0f);
    std::fill(value_sums_[0], value_sums_[all_keys.end], 0.0f);
    bool is_finite = true;
    for (int64_t first_row = 0; first_row < all_rows.end; first_row += kTileRows) {
      const Range rows = all_rows.piece(first_row, kTileRows), seen = group.keys_seen(rows);
      read_rows(group, rows, factor);
      query_sums_.clear(rows.size());
      for (int64_t first = seen.begin; first < seen.end; first += kTileKeys) {
        add_keys(group, rows, seen.piece(first, kTileKeys));
      }
      for (int64_t i = 0; i < rows.size(); ++i) {
        query_sums_.get_row(i, row_[0]);
        scale_row(row_[0], width_, scale_);
        is_finite &= write(grad_query_, group.place_of_row(rows.begin + i), row_[0], factor);
      }
    }
    group.for_each_key(all_keys, [&](int64_t key, Place place) {
      is_finite &= write(grad_key_, place, key_sums_[key], factor);
      is_finite &= write(grad_value_, place, value_sums_[key], factor);
    });
    return is_finite;
  }

  LOOP void read_rows(const Group& group, Range rows, float factor) {
    for (int64_t i = 0; i < rows.size(); ++i) {
      const Place place = group.place_of_row(rows.begin + i);
      maximum_.read(place, row_[0]);
      maxima_[i] = *row_[0] == -kInfinity ? 0 : *row_[0];
      total_.read(place, row_[0]);
      if (const float total = *row_[0]; total == 0) {  // padding, which may hold NaN
        std::fill_n(queries_[i], width_, 0.0f);
        std::fill_n(grads_[i], value_width_, 0.0f);
        projections_[i] = 0;
      } else {
        query_.read(place, queries_[i]);
        scale_row(queries_[i], width_, scale_);
        grad_out_.read(place, grads_[i]);
        out_.read(place, row_[0]);
        // These rows are divided by the total, since they are much shorter than the weights' rows.
        F32 projection = 0.0f;
        for (int64_t j = 0; j < value_width_; j += kLanes) {
          const F32 grad = F32::load(grads_[i] + j) * (1 / factor) / total;
          grad.store(grads_[i] + j);
          projection = multiply_add(grad, F32::load(row_[0] + j), projection);
        }
        projections_[i] = sum_lanes(projection);
      }
      query_strips_.set_row(i, queries_[i]);
      grad_strips_.set_row(i, grads_[i]);
    }
  }

  LOOP void add_keys(const Group& group, Range tile, Range keys) {
    group.for_each_key(keys, [&](int64_t i, Place place) {
      key_.read(place, keys_[i]);
      value_.read(place, values_[i]);
    });
    const int64_t count = keys.size(), pitch = weights_.pitch;
    Range seeing{kTileRows, 0};  // the strips' rows, within the tile
    group.for_each_strip(tile, keys, [&](int64_t offset, Range rows) {
      seeing = {std::min(seeing.begin, offset), offset + rows.size()};
      float *const weights = weights_[0] + offset, *const grad_scores = grad_scores_[0] + offset;
      store_product({keys_[0], keys_.pitch, 1}, {query_strips_.at(0, offset), kStrip}, count,
                    width_, weights, pitch);
      group.hide(rows, keys, weights, pitch);
      store_product({values_[0], values_.pitch, 1}, {grad_strips_.at(0, offset), kStrip}, count,
                    value_width_, grad_scores, pitch);
      for (int64_t i = 0; i < kStrip; i += kLanes) {
        const F32 maximum = F32::load(maxima_ + offset + i);
        const F32 projection = F32::load(projections_ + offset + i);
        for (int64_t at = i; at < count * pitch; at += pitch) {
          const F32 weight = fused_exp(F32::load(weights + at) - maximum);
          weight.store(weights + at);
          ((F32::load(grad_scores + at) - projection) * weight).store(grad_scores + at);
        }
      }
      add_product({keys_[0], 1, keys_.pitch}, {grad_scores, pitch}, width_, count,
                  query_sums_.at(0, offset), kStrip);
    });
    const auto add_to = [&](const Floats& sums, const Floats& left, const Floats& right,
                            int64_t width) {
      for (int64_t column = 0; column < width && seeing.size() > 0; column += kStrip) {
        add_product({left[0] + seeing.begin, pitch, 1}, {right[seeing.begin] + column, right.pitch},
                    count, seeing.size(), sums[keys.begin] + column, sums.pitch);
      }
    };
    add_to(key_sums_, grad_scores_, queries_, width_);
    add_to(value_sums_, weights_, grads_, value_width_);
  }

  static INLINE bool write(const Operand& gradient, Place place, float* sums, float factor) {
    F32 check = 0.0f;
    for_each_vector_of_few({0, gradient.width()}, [&](int64_t i, int64_t lanes) {
      const F32 values = F32::load(sums + i) * factor;
      values.store(sums + i);
      check = check + first_lanes(values * 0.0f, lanes);
    });
    gradient.write(place, sums);
    return !any(check != check);
  }

  // The power of two that keeps the products of grad_out with value and out below 2^96, which
  // leaves room for the sums that follow.
  float headroom(const Group& group) {
    float largest_grad = 0, largest_other = 1;
    const auto raise = [&](float& largest, const Operand& operand, Place place) {
      operand.read(place, row_[0]);
      for (int64_t i = 0; i < value_width_; ++i) {
        if (std::isfinite(row_[0][i])) largest = std::max(largest, std::abs(row_[0][i]));
      }
    };
    for (int64_t row = 0; row < group.rows(); ++row) {
      raise(largest_grad, grad_out_, group.place_of_row(row));
      raise(largest_other, out_, group.place_of_row(row));
    }
    group.for_each_key({0, group.sequence.keys},
                       [&](int64_t, Place place) { raise(largest_other, value_, place); });
    int exponent = 0;
    std::frexp(static_cast<double>(largest_grad) * largest_other, &exponent);
    return std::ldexp(1.0f, std::clamp(exponent - 96, 0, 96));
  }

  Operand query_, key_, value_, out_, maximum_, total_;
  Operand grad_out_, grad_query_, grad_key_, grad_value_;
  float scale_;
  int64_t width_, value_width_;
  Floats row_, keys_, values_, queries_, grads_, weights_, grad_scores_, key_sums_, value_sums_;
  Strips query_strips_, grad_strips_, query_sums_;
  alignas(kCacheLine) float maxima_[kTileRows] = {}, projections_[kTileRows] = {};
};

}  // namespace

void backward(const Plan& plan, const Addresses& addresses) {
  const Blocks none(plan.sequences.size());
  share_out<Backward>(plan, addresses, plan.key_heads * plan.sequences.size(),
                      [&](Backward& worker, int64_t index) { worker.run({plan, none, index}); });
}

}  // namespace attention
}  // namespace FOOTHILL_ISA
}  // namespace foothill
