// The closed loop of simulation.py and the robots of pcs.py, fused. Eight series run side by side,
// one in each lane of a `Real`. simulation.py packs the structs and fixes the sizes ROBOTS,
// SEGMENTS, INPUTS, HIDDEN and DEPTH (of the MLPs), and FEEDBACK and IMPLICIT (0 or 1).
#include <array>
#include <bitset>

#include "algebra.h"

constexpr int TILE = 8, N = 3 * SEGMENTS, SIZE = ROBOTS * N, POINTS = 6;
typedef double Real __attribute__((vector_size(8 * TILE)));
template <int COUNT>
using Vector = std::array<Real, COUNT>;

struct Complex {
  Real x, y;
  Complex turned() const { return {-y, x}; }  // times i
};
inline Complex operator+(Complex a, Complex b) { return {a.x + b.x, a.y + b.y}; }
inline Complex operator-(Complex a, Complex b) { return {a.x - b.x, a.y - b.y}; }
inline Complex operator*(Complex a, Complex b) {
  return {a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x};
}
template <class Factor>
inline Complex operator*(Factor factor, Complex a) { return {factor * a.x, factor * a.y}; }
inline Real inner(Complex a, Complex b) { return a.x * b.x + a.y * b.y; }

struct World {
  double shares[POINTS], weights[POINTS], base_angle, gravity[2], gamma, runaway;
};

constexpr double ROUNDING = 0x1.8p52;  // adding it leaves no room for a fraction
constexpr auto INVERSE_FACTORIALS = [] {
  std::array<double, 25> table = {1};
  for (int n = 1; n < 25; n++) table[n] = table[n - 1] / n;
  return table;
}();

// The three `arc_moments`, and exp(i curvature arc).
inline std::array<Complex, 4> arc_moments(Real curvature, double arc) {
  Real angle = curvature * arc, square = angle * angle, c3 = {}, c4 = {};
  Real turns = (angle * (0.5 / M_PI) + ROUNDING) - ROUNDING;
  Real rest = angle - 2 * M_PI * turns, small = rest * rest;
#pragma GCC unroll 11
  for (int k = 10; k >= 0; k--) {
    c3 = INVERSE_FACTORIALS[2 * k + 3] - small * c3;
    c4 = INVERSE_FACTORIALS[2 * k + 4] - small * c4;
  }
  // Beyond half a turn, the series gives the sine and cosine for the closed forms.
  constexpr decltype(turns != 0) NONE = {};
  if (auto far = turns != 0; std::memcmp(&far, &NONE, sizeof far)) {
    Real scale = 1 / (square * square);
    c3 = far ? (angle - rest + rest * small * c3) * angle * scale : c3;
    c4 = far ? ((square - small) / 2 + small * small * c4) * scale : c4;
  }
  Real c1 = 1 - square * c3, c2 = 0.5 - square * c4;
  return {arc * Complex{c1, angle * c2}, arc * arc * Complex{c1 - c2, angle * (c2 - c3)},
          arc * arc * arc * Complex{c1 - 2 * (c2 - c3), angle * (c2 - 2 * (c3 - c4))},
          Complex{1 - square * c2, angle * c1}};
}

// Only its lower triangle is kept.
struct Symmetric {
  Real at[N][N];

  Vector<N> times(const Real* x) const {
    Vector<N> y = {};
    for (int i = 0; i < N; i++)
      for (int j = 0; j < N; j++) y[i] += at[std::max(i, j)][std::min(i, j)] * x[j];
    return y;
  }
  // By elimination, which needs no pivoting since the matrix is positive definite.
  void solve(Vector<N> b, Real* x) const {
    Symmetric a = *this;
#pragma GCC unroll 6
    for (int k = 0; k < N; k++) {
      a.at[k][k] = 1 / a.at[k][k];
      for (int i = k + 1; i < N; i++) {
        Real factor = a.at[i][k] * a.at[k][k];
        for (int j = k + 1; j <= i; j++) a.at[i][j] -= factor * a.at[j][k];
        b[i] -= factor * b[k];
      }
    }
    for (int k = N - 1; k >= 0; k--) {
      for (int i = k + 1; i < N; i++) b[k] -= a.at[i][k] * x[i];
      x[k] = b[k] * a.at[k][k];
    }
  }
};

struct Robot {
  double length[SEGMENTS], segment_mass[SEGMENTS], stiffness[N], damping[N], rotary_inertia[N][N];
  double rest[N], constant_force[N];

  // Gives the mass matrix, and turns the actuation into the acceleration.
  void forward_dynamics(const World& world, Complex direction, const Real* q, const Real* qd,
                        Real* tau, Symmetric& mass) const {
    Vector<N> force;
    for (int i = 0; i < N; i++) {
      force[i] = tau[i] + constant_force[i] - stiffness[i] * q[i] - damping[i] * qd[i];
      for (int j = 0; j <= i; j++) mass.at[i][j] = Real{} + rotary_inertia[i][j];
    }
    Complex start_jacobian[N], jacobian[N];
    Complex start_drift = {Real{} - world.gravity[0], Real{} - world.gravity[1]};
    Real spin = {};
#pragma GCC unroll 2
    for (int segment = 0; segment < SEGMENTS; segment++) {
      const int own = 3 * segment;
      const Real bending = qd[own];
      const Complex tangent = direction * Complex{1 + q[own + 1], q[own + 2]};
      const Complex straining = 2.0 * (direction * Complex{qd[own + 1], qd[own + 2]}).turned();
      for (int point = 0; point < POINTS - (segment == SEGMENTS - 1); point++) {
        auto [f0, f1, f2, turn] = arc_moments(q[own], length[segment] * world.shares[point]);
        Complex swept = spin * f0 + bending * f1, swing = (tangent * f0).turned();
        Complex drift = start_drift + straining * swept -
                        tangent * (spin * swept + bending * (spin * f1 + bending * f2));
        for (int i = 0; i < own; i++)
          jacobian[i] = i % 3 ? start_jacobian[i] : start_jacobian[i] + length[i / 3] * swing;
        jacobian[own] = (tangent * f1).turned();
        jacobian[own + 1] = direction * f0;
        jacobian[own + 2] = jacobian[own + 1].turned();
        for (int i = 0; i < own + 3; i++) {
          Complex weighted = segment_mass[segment] * world.weights[point] * jacobian[i];
          force[i] -= inner(weighted, drift);
          for (int j = 0; j <= i; j++) mass.at[i][j] += inner(weighted, jacobian[j]);
        }
        if (point == POINTS - 1) {  // the segment's end, where the next one starts
          std::copy_n(jacobian, own + 3, start_jacobian);
          start_drift = drift, direction = direction * turn, spin += bending * length[segment];
        }
      }
    }
    mass.solve(force, tau);
  }

  void implicit(double reach, Symmetric mass, Real* rate, Real* acceleration) const {
    Vector<N> force = mass.times(acceleration);
    for (int i = 0; i < N; i++) {
      force[i] -= reach * stiffness[i] * rate[i];
      mass.at[i][i] += reach * (damping[i] + reach * stiffness[i]);
    }
    mass.solve(force, acceleration);
    for (int i = 0; i < N; i++) rate[i] += reach * acceleration[i];
  }
};

template <int IN, int OUT>
struct Layer {
  Matrix<IN, OUT> weight;
  Matrix<1, OUT> bias;

  Matrix<TILE, OUT> operator()(const Matrix<TILE, IN>& x) const {
    Matrix<TILE, OUT> y;
    multiply(y, [&](int) { return bias[0]; }, [&](int m, int k) { return x[m][k]; }, weight);
    for (float& value : y.flat) value = hyperbolic_tangent(value);
    return y;
  }
};

template <int IN>
struct Mlp {
  Layer<IN, HIDDEN> first;
  Layer<HIDDEN, HIDDEN> middle[DEPTH - 1];
  Matrix<HIDDEN, SIZE> last;  // its bias is in the robots' constant force

  Vector<SIZE> operator()(const Vector<IN>& input) const {
    Matrix<TILE, IN> x;
    for (int lane = 0; lane < TILE; lane++)
      for (int i = 0; i < IN; i++) x[lane][i] = input[i][lane];
    auto hidden = first(x);
    for (int depth = 1; depth < DEPTH; depth++) hidden = middle[depth - 1](hidden);
    Matrix<TILE, SIZE> y = {};
    multiply(y, [&](int m) { return y[m]; }, [&](int m, int k) { return hidden[m][k]; }, last);
    Vector<SIZE> output;
    for (int lane = 0; lane < TILE; lane++)
      for (int i = 0; i < SIZE; i++) output[i][lane] = y[lane][i];
    return output;
  }
};

struct Loop {
  const World& world;
  const Robot* robots;
  const Mlp<2 * SIZE>& feedback;
  const Complex base = {Real{} + std::cos(world.base_angle), Real{} + std::sin(world.base_angle)};

  // `tau` and the feedback's actuation, whose readings are off by `error`.
  Vector<SIZE> with_feedback(Vector<SIZE> tau, const Vector<SIZE>& q, const Vector<SIZE>& qd,
                             Vector<2 * SIZE> error = {}) const {
    if (!FEEDBACK) return tau;
    for (int i = 0; i < SIZE; i++)
      error[i] += q[i] - robots[i / N].rest[i % N], error[SIZE + i] += qd[i];
    Vector<SIZE> more = feedback(error);
    for (int i = 0; i < SIZE; i++) tau[i] += more[i];
    return tau;
  }

  Vector<SIZE> acceleration(const Vector<SIZE>& q, const Vector<SIZE>& qd, Vector<SIZE> tau,
                            Symmetric* masses) const {
    for (int r = 0; r < ROBOTS; r++)
      robots[r].forward_dynamics(world, base, &q[r * N], &qd[r * N], &tau[r * N], masses[r]);
    return tau;
  }

  // `actuation(end, q, qd)` is that at the step's end 0 or 1.
  template <class Actuation>
  void step(double h, Vector<SIZE>& q, Vector<SIZE>& qd, Actuation actuation) const {
    Symmetric masses[ROBOTS], unused[ROBOTS];
    auto implicit = [&](Vector<SIZE>& rate, Vector<SIZE>& acceleration) {
      for (int r = 0; r < ROBOTS && IMPLICIT; r++)
        robots[r].implicit(world.gamma * h, masses[r], &rate[r * N], &acceleration[r * N]);
    };
    Vector<SIZE> v1 = qd, a1 = acceleration(q, qd, actuation(0, q, qd), masses), ahead, v2;
    implicit(v1, a1);
    for (int i = 0; i < SIZE; i++) ahead[i] = q[i] + h * v1[i], v2[i] = qd[i] + h * a1[i];
    Vector<SIZE> a2 = acceleration(ahead, v2, actuation(1, ahead, v2), unused);
    for (int i = 0; i < SIZE; i++) v2[i] -= 2 * v1[i], a2[i] -= 2 * a1[i];
    implicit(v2, a2);
    for (int i = 0; i < SIZE; i++) {
      q[i] += h * (1.5 * v1[i] + 0.5 * v2[i]);
      qd[i] += h * (1.5 * a1[i] + 0.5 * a2[i]);
    }
  }
};

// Inputs (batch, samples, INPUTS) to states (batch, samples - first, 2 SIZE), which start as NaN
// and stay so from where a series diverges. The controllers act `ticks` times a sample, with the
// next row of `noise` (rows, 2 SIZE) on their readings. With no ticks they act continuously.
extern "C" void simulate(int threads, int batch, int samples, int first, int substeps, int ticks,
                         int rows, double dt, const World* world, const Robot* robots,
                         const Mlp<INPUTS>* feedforward, const Mlp<2 * SIZE>* feedback,
                         const double* inputs, const double* noise, double* states) {
  const Loop loop = {*world, robots, *feedback};
#pragma omp parallel for num_threads(threads) schedule(dynamic)
  for (int tile = 0; tile < (batch + TILE - 1) / TILE; tile++) {
    auto series = [&](int lane) -> int64_t { return std::min(tile * TILE + lane, batch - 1); };
    Vector<SIZE> q, qd = {}, ends[2];
    Vector<INPUTS> last = {}, now;
    for (int i = 0; i < SIZE; i++) q[i] = Real{} + robots[i / N].rest[i % N];
    std::bitset<TILE> lost;
    for (int time = 0; time < samples && !lost.all(); time++, last = now) {
      for (int lane = 0; lane < TILE; lane++)
        for (int i = 0; i < INPUTS; i++)
          now[i][lane] = inputs[(series(lane) * samples + time) * INPUTS + i];
      auto driven = [&](double share) {
        Vector<INPUTS> between;
        for (int i = 0; i < INPUTS; i++) between[i] = last[i] + share * (now[i] - last[i]);
        return (*feedforward)(between);
      };
      if (!time) ends[1] = driven(1);
      for (int part = 1; time && !ticks && part <= substeps; part++) {
        ends[0] = ends[1], ends[1] = driven(double(part) / substeps);
        loop.step(dt / substeps, q, qd,
                  [&](int end, auto& q, auto& qd) { return loop.with_feedback(ends[end], q, qd); });
      }
      for (int tick = 0; time && tick < ticks; tick++) {
        Vector<2 * SIZE> error;
        for (int lane = 0; lane < TILE; lane++) {
          int64_t row = ((series(lane) * samples + time) * ticks + tick) % rows;
          for (int i = 0; i < 2 * SIZE; i++) error[i][lane] = noise[row * 2 * SIZE + i];
        }
        Vector<SIZE> held = loop.with_feedback(driven((tick + 0.5) / ticks), q, qd, error);
        for (int part = 0; part < substeps; part++)
          loop.step(dt / (ticks * substeps), q, qd, [&](int, auto&, auto&) { return held; });
      }
      Real square = {};
      for (Real value : q) square += value * value;
      for (int lane = 0; lane < TILE; lane++) {
        if (!(square[lane] < world->runaway * world->runaway)) lost.set(lane);
        if (lost[lane] || time < first) continue;
        double* state = states + (series(lane) * (samples - first) + time - first) * 2 * SIZE;
        for (int i = 0; i < SIZE; i++) state[i] = q[i][lane], state[SIZE + i] = qd[i][lane];
      }
    }
  }
}
