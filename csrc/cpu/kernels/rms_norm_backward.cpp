// Two passes over each row. Plainly written, with x_hat = x * rstd, they are:
//
//   for each column:  term = grad_y[j] * x_hat[j];  grad_gamma[j] += term;  dot += term * gamma[j];
//   for each column:  grad_x[j] = (grad_y[j] * gamma[j] - x_hat[j] * dot / width) * rstd;
//
// gamma's gradient is a sum over all rows. So that threads cannot change its order, the shape alone
// cuts the rows into chunks, each with a sum of its own, and those are added up at the end.
#include "kernels/rms_norm_backward.h"

#include "kernels/row_parameter.h"
#include "rows.h"
#include "threads.h"

namespace foothill {
namespace {

using Plan = RmsNormBackwardPlan;

// A float32 sum runs over at most this many rows, or kBlock columns, and then joins a float64 one.
constexpr int64_t kBandRows = 32;
constexpr int64_t kMostChunks = 64, kMostChunkSums = 1 << 19;

LOOP void add_to_float64(double* totals, const float* terms, int64_t count) {
  for (int64_t i = 0; i < count; i += kLanes) {
    (F64::load(totals + i) + load_doubles(terms + i)).store(totals + i);
  }
}

class Worker {
 public:
  Worker(const Plan& plan, const Addresses& addresses, int64_t tile_rows)
      : plan_(plan),
        width_(plan.x.columns.count()),
        tile_rows_(tile_rows),
        grad_y_(plan.grad_y, addresses[0], tile_rows, width_),
        x_(plan.x, addresses[1], tile_rows, width_),
        rstd_(plan.rstd, addresses[3], tile_rows, 1),
        grad_x_(plan.grad_x, addresses[4], tile_rows, width_),
        gamma_(&plan.gamma, addresses[2], plan.x.rows.count(), width_),
        band_sums_(width_) {}

  // Adds these rows' share of gamma's gradient to `totals`.
  template <class Format>
  void run(Range rows, double* totals, bool streams) {
    for (int64_t top = rows.begin; top < rows.end; top += kBandRows) {
      const Range band = rows.piece(top, kBandRows);
      std::fill_n(band_sums_.data(), round_up(width_, kLanes), 0.0f);
      for (int64_t first = band.begin; first < band.end; first += tile_rows_) {
        const Range tile = band.piece(first, tile_rows_);
        grad_y_.read(tile, {0, width_});
        x_.read(tile, {0, width_});
        rstd_.read(tile, {0, 1});
        grad_x_.place(tile, {0, width_});
        take_rows<Format>(tile.size(), gamma_.values({0, width_}), streams);
        grad_x_.write();
      }
      add_to_float64(totals, band_sums_.data(), width_);
    }
  }

 private:
  // The first pass fetches the next row of x, and the second that of grad_y.
  template <class Format>
  LOOP void take_rows(int64_t count, const float* gamma, bool streams) {
    const Lookahead x_ahead = a_row_ahead(plan_.x), grad_ahead = a_row_ahead(plan_.grad_y);
    const int64_t width = width_;
    float* sums = band_sums_.data();
    for (int64_t i = 0; i < count; ++i) {
      const char *x = x_.starts()[i], *grad_y = grad_y_.starts()[i];
      const RowReader<Format> xs(x, x_ahead), grads(grad_y, grad_ahead);
      float rstd;
      std::memcpy(&rstd, rstd_.starts()[i], sizeof rstd);
      double dot = 0;
      for (int64_t first = 0; first < width; first += kBlock) {
        F32 block = 0.0f;
        for_each_vector(Range{0, width}.piece(first, kBlock), [&](int64_t j, auto lanes) {
          const F32 terms = load<Format>(grad_y, j, lanes) * (xs(j, lanes) * rstd);
          (F32::load(sums + j) + terms).store(sums + j);
          block = block + terms * F32::load(gamma + j);
        });
        dot += sum_lanes(block);
      }
      const auto projection = static_cast<float>(dot / width);
      fill_rows<Format>({grad_x_.starts()[i]}, width, streams, [&](int64_t j, auto lanes) {
        const F32 x_hat = load<Format>(x, j, lanes) * rstd;
        return std::array{(grads(j, lanes) * F32::load(gamma + j) - x_hat * projection) * rstd};
      });
    }
  }

  const Plan& plan_;
  int64_t width_, tile_rows_;
  Tile grad_y_, x_, rstd_, grad_x_;
  RowParameter gamma_;
  Buffer<float> band_sums_;
};

template <class Format>
LOOP void store_sum_of_chunks(char* row, const double* sums, int64_t chunks, int64_t width) {
  for_each_vector_of_few({0, width}, [&](int64_t j, int64_t lanes) {
    F64 total = 0.0;
    for (int64_t i = 0; i < chunks; ++i) {
      total = total + F64::load(sums + i * round_up(width, kLanes) + j);
    }
    store<Format>(row, j, with_quiet_nans(narrow(total)), lanes);
  });
}

}  // namespace

template <>
void run_kernel<kIsa>(const Plan& plan, const Addresses& addresses) {
  const int64_t height = plan.x.rows.count(), width = plan.x.columns.count();
  if (width == 0) return;
  const int64_t pitch = round_up(width, kLanes);
  const int64_t most = std::clamp<int64_t>(kMostChunkSums / pitch, 2, kMostChunks);
  const int64_t chunk_rows = round_up(ceil_div(std::max<int64_t>(height, 1), most), kBandRows);
  const int64_t chunks = ceil_div(height, chunk_rows);
  const Buffer<double> sums(chunks * pitch);
  Tile grad_gamma(plan.grad_gamma, addresses[5], 1, width);

  const double bytes = static_cast<double>(height) * width * size_of(plan.x.type);
  const int64_t tile_rows =
      std::min(kBandRows, rows_for_all(width, plan.grad_y, plan.x, plan.grad_x));
  Team<Worker> team(threads_for(chunks, 3 * bytes), plan, addresses, tile_rows);
  with_float_format(plan.x.type, [&](auto format) {
    team.split({0, chunks}, [&](Worker& worker, Range share) {
      with_faster_stores(share, chunks, bytes, width, [&](Range piece, bool streams) {
        for (int64_t i = piece.begin; i < piece.end; ++i) {
          double* totals = sums.data() + i * pitch;
          std::fill_n(totals, pitch, 0.0);
          const Range rows = Range{0, height}.piece(i * chunk_rows, chunk_rows);
          worker.run<decltype(format)>(rows, totals, streams);
        }
      });
    });
  });
  grad_gamma.place({0, 1}, {0, width});
  with_float_format(plan.grad_gamma.type, [&](auto format) {
    store_sum_of_chunks<decltype(format)>(grad_gamma.row(0), sums.data(), chunks, width);
  });
  grad_gamma.write();
}

}  // namespace foothill
