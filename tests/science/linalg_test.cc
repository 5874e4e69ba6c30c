// Factors are checked by what defines them, in both the small and the large method.
#include <cmath>
#include <filesystem>
#include <iterator>
#include <thread>

#include "tests/testing/testing.h"

namespace lull::test {
namespace {

using namespace linalg;

Tensor Turned(const Tensor& a) { return swapaxes(a, -1, -2); }
Tensor Drawn(const Dims& shape, DType dtype = f64, uint64_t seed = 1,
             Layout layout = Layout::contiguous) {
  return ToTensor(Sample(shape, dtype, -1, 1, seed), dtype, layout);
}
Tensor Definite(const Tensor& a) {
  return matmul(a, Turned(a)) / a.size(-1) + eye(a.size(-1), a.dtype());
}

testing::AssertionResult Near(const Tensor& x, const Tensor& expected, double roundings = 300) {
  return Matches(x, Read(broadcast_to(expected, x.shape())), Roundings(roundings, x.dtype()));
}

void ForSquares(const std::function<void(const Tensor&)>& check) {
  for (const DType dtype : {f32, f64}) {
    for (int turn = 0; const Dims& shape : std::vector<Dims>{{1, 1},
                                                             {2, 2},
                                                             {19, 3, 3},
                                                             {2, 3, 8, 8},
                                                             {3, 9, 9},
                                                             {40, 40},
                                                             {0, 3, 3},
                                                             {2, 0, 0},
                                                             {401, 401}}) {
      SCOPED_TRACE(Describe(dtype, shape.size(), shape.back()));
      check(Drawn(shape, dtype, 1, kLayouts[turn++ % 4]));
    }
  }
}

void ForRectangles(const std::function<void(const Tensor&)>& check) {
  for (const DType dtype : {f32, f64}) {
    for (int turn = 0; const Dims& shape : std::vector<Dims>{
                           {1, 1}, {19, 5, 3}, {3, 2, 8}, {8, 8}, {2, 30, 7}, {12, 33}, {4, 0}}) {
      SCOPED_TRACE(Describe(dtype, shape.size(), shape.back()));
      check(Drawn(shape, dtype, 2, kLayouts[turn++ % 4]));
    }
  }
}

TEST(Linalg, Cholesky) {
  ForSquares([](const Tensor& x) {
    const Tensor a = Definite(x), l = cholesky(tril(a));
    EXPECT_TRUE(Near(triu(l, 1), zeros_like(l), 0));
    EXPECT_TRUE(Near(matmul(l, Turned(l)), a));
    EXPECT_TRUE(Near(matmul(a, cholesky_solve(l, x)), x));
  });
}

TEST(Linalg, LuAndSolve) {
  ForSquares([](const Tensor& x) {
    const auto [rows, l, u] = lu(x);
    EXPECT_TRUE(Near(matmul(l, u), take_along_axis(x, expand_dims(rows, -1), -2), 1000));
    EXPECT_TRUE(all_of(abs(l) <= 1).item<bool>());
    const Tensor a = flip(Definite(x), -1);
    EXPECT_TRUE(Near(matmul(a, solve(a, x)), x));
    EXPECT_TRUE(Near(matmul(a, inv(a)), eye(x.size(-1), x.dtype())));
  });
}

TEST(Linalg, TriangularSolves) {
  ForSquares([](const Tensor& x) {
    const Tensor identity = eye(x.size(-1), x.dtype()), a = x / (x.size(-1) + 1) + 2 * identity;
    for (int bits = 0; bits < 8; ++bits) {
      const TriangularOptions options{(bits & 1) != 0, (bits & 2) != 0, (bits & 4) != 0};
      Tensor t = options.upper ? triu(a) : tril(a);
      if (options.unit_diagonal) t = where(identity, 1, t);
      EXPECT_TRUE(
          Near(matmul(options.transpose ? Turned(t) : t, solve_triangular(a, x, options)), x));
    }
  });
}

TEST(Linalg, SolvesBroadcast) {
  for (const int64_t n : {3, 11}) {
    const Tensor a = Definite(Drawn({2, 1, n, n})), b = Drawn({4, n, 2}), v = Drawn({n});
    EXPECT_TRUE(Near(matmul(a, solve(a, b)), b));
    EXPECT_TRUE(Near(matmul(a[{0, 0}], solve(a[{0, 0}], b)), b));
    EXPECT_TRUE(Near(squeeze(matmul(a, expand_dims(solve(a, v), -1)), -1), v));
    EXPECT_TRUE(Near(vmap([&](const auto& side) { return solve(a[{0, 0}], side); })(b),
                     solve(a[{0, 0}], b)));
    EXPECT_TRUE(Near(vmap([&](const auto& one) { return solve(one, b); })(a), solve(a, b)));
  }
}

TEST(Linalg, Determinants) {
  EXPECT_TRUE(Is(det(tensor({{0, 2, 1}, {3, 0, 0}, {1, 1, 4}})), -21));
  EXPECT_TRUE(Is(det(zeros({2, 0, 0})), {1, 1}));
  const auto [sign, log] = slogdet(tensor({{{1, 2}, {2, 4}}, {{0, 3}, {2, 0}}}));
  EXPECT_TRUE(Is(sign, {0, -1}));
  EXPECT_TRUE(Is(log, {-kInf, std::log(6)}));
  EXPECT_TRUE(Is(det(diag(tensor({1e300, 1e300, 1e-300, 1e-300}, f64))), 1));
  const Tensor large = flip(10 * eye(402, f64), 0);
  EXPECT_TRUE(Is(slogdet(large).log, 402 * std::log(10)));
  EXPECT_TRUE(Is(slogdet(large).sign, -1));
}

TEST(Linalg, Qr) {
  ForRectangles([](const Tensor& a) {
    const auto [q, r] = qr(a);
    EXPECT_TRUE(Near(matmul(q, r), a));
    EXPECT_TRUE(Near(matmul(Turned(q), q), eye(q.size(-1), a.dtype())));
    EXPECT_TRUE(Near(tril(r, -1), zeros_like(r), 0));
  });
}

TEST(Linalg, Eigh) {
  ForSquares([](const Tensor& x) {
    const Tensor a = (x + Turned(x)) / std::sqrt(x.size(-1) + 1);
    const auto [values, vectors] = eigh(tril(a));
    EXPECT_TRUE(Near(matmul(vectors * expand_dims(values, -2), Turned(vectors)), a));
    EXPECT_TRUE(Near(matmul(Turned(vectors), vectors), eye(x.size(-1), a.dtype())));
    EXPECT_TRUE(Near(eigvalsh(a), sort(values)));
  });
}

TEST(Linalg, SvdAndLeastSquares) {
  ForRectangles([](const Tensor& full) {
    for (const Tensor& a : {full, where(arange(full.size(-1)) == 1, 0, full), 0 * full}) {
      const auto [u, s, vh] = svd(a);
      const Tensor identity = eye(s.size(-1), a.dtype()), p = pinv(a);
      EXPECT_TRUE(Near(matmul(u * expand_dims(s, -2), vh), a));
      EXPECT_TRUE(Near(matmul(Turned(u), u), identity));
      EXPECT_TRUE(Near(matmul(vh, Turned(vh)), identity));
      EXPECT_TRUE(Near(svdvals(a), flip(sort(s), -1)));
      EXPECT_TRUE(Near(matmul(matmul(a, p), a), a, 3000));
      EXPECT_TRUE(Near(matmul(p, a), Turned(matmul(p, a)), 3000));
      EXPECT_TRUE(Near(lstsq(a, full), matmul(p, full), 3000));
    }
  });
}

TEST(Linalg, HugeAndTinyElements) {
  for (const double scale : {1e30, 1e-30}) {
    const Tensor a = tensor({{2.0, 1.0}, {1.0, 2.0}}) * scale;
    EXPECT_TRUE(Is(eigvalsh(a) / scale, {1, 3}));
    EXPECT_TRUE(Is(svdvals(a) / scale, {3, 1}));
    EXPECT_TRUE(Is(abs(qr(a).r[{0, 0}]) / scale, std::sqrt(5)));
  }
  EXPECT_TRUE(Is(solve(diag(tensor({1.0, 1e-30})), tensor({1.0, 1e-30})), {1, 1}));
}

TEST(Linalg, RowsHaveUnitsOfTheirOwn) {
  EXPECT_TRUE(Is(solve(tensor({{1.0, 1e20}, {1.0, 1.0}}, f64), tensor({1e20, 2.0})), {1, 1}));
  const Tensor lopsided = tensor({{2.0, 1e8, 1e8}, {1.0, 1.0, 2.0}, {1.0, 3.0, 1.0}});
  EXPECT_TRUE(Is(det(lopsided) / 1e8, 3));
  EXPECT_TRUE(Near(3 * inv(lopsided), tensor({{0, 2, 1}, {0, -1, 1}, {0, 1, -1}})));
  for (const DType dtype : {f32, f64}) {
    for (const int64_t n : {3, 12}) {
      for (const int64_t columns : {2, 40}) {
        const Tensor plain = flip(Definite(Drawn({5, n, n}, dtype)), -1) * (1 - eye(n, dtype)) +
                             1e-9 * eye(n, dtype) + roll(eye(n, dtype), 1, 0) * 3;
        const Tensor units = pow(10, reshape(linspace(30, -30, n, dtype), {n, 1}));
        const Tensor x = Drawn({5, n, columns}, dtype), b = matmul(plain, x);
        const auto in_units = [&](const Tensor& a) { return solve(a * units, b * units); };
        EXPECT_TRUE(Near(in_units(plain), x));
        EXPECT_TRUE(
            Near(grad(in_units)(plain), grad([&](const Tensor& a) { return solve(a, b); })(plain)));
        EXPECT_TRUE(Near(det(plain * units) / det(plain), ones({}, dtype)));
      }
    }
  }
}

TEST(Linalg, Expm) {
  for (const DType dtype : {f32, f64}) {
    const Tensor angles = tensor({0.0, 1e-3, 1.0, 30.0}, dtype), c = cos(angles), s = sin(angles);
    const Tensor turns = expm(reshape(angles, {4, 1, 1}) * tensor({{0, -1}, {1, 0}}));
    EXPECT_TRUE(Near(turns, reshape(stack({c, -s, s, c}, 1), {4, 2, 2})));
  }
  EXPECT_TRUE(
      Is(expm(tensor({{0, 6, 0}, {0, 0, 6}, {0, 0, 0}})), {{1, 6, 18}, {0, 1, 6}, {0, 0, 1}}));
}

TEST(Linalg, ExpmKeepsSmallElementsBesideLargeOnes) {
  for (const DType dtype : {f32, f64}) {
    const auto gives = [dtype](const Literal& a, const Literal& expected) {
      return Is(expm(tensor(a, dtype)), expected, {0, dtype == f32 ? 3e-5 : 1e-13});
    };
    const double c = std::cos(1), s = std::sin(1), e = std::exp(1);
    for (const double rate : {1e4, 1e7, 1e9})
      EXPECT_TRUE(gives({{0.0, 1 / rate}, {-rate, 0.0}}, {{c, s / rate}, {-s * rate, c}}));
    EXPECT_TRUE(gives({{1.0, 1e8}, {0.0, -1.0}}, {{e, 1e8 * std::sinh(1)}, {0.0, 1 / e}}));
    EXPECT_TRUE(gives({{-1e8, 0.0}, {0.0, 1.0}}, {{0.0, 0.0}, {0.0, e}}));
    EXPECT_TRUE(gives({{-50.0, 0.0}, {0.0, 0.0}}, {{std::exp(-50), 0.0}, {0.0, 1.0}}));
  }
}

TEST(LinalgDerivatives, OfQrAreNanWithoutFullRank) {
  const auto of_q = grad([](const Tensor& a) { return qr(a).q; });
  EXPECT_TRUE(any_of(isnan(of_q(tensor({{1.0, 2.0}, {2.0, 4.0}, {3.0, 6.0}}, f64)))).item<bool>());
  EXPECT_TRUE(all_of(isfinite(of_q(tensor({{1.0, 2e-30}, {2.0, 1e-30}}, f64)))).item<bool>());
}

TEST(Linalg, DiagonalsProductsAndNorms) {
  const Tensor a = tensor({{1, -2, 3}, {4, 5, -6}});
  EXPECT_TRUE(Is(diag(a, 1), {-2, -6}));
  EXPECT_TRUE(Is(diagonal(a, -1), {4}));
  EXPECT_EQ(diagonal(a, 7).size(), 0);
  EXPECT_TRUE(Is(diag(tensor({1, 2}), -1), {{0, 0, 0}, {1, 0, 0}, {0, 2, 0}}));
  EXPECT_TRUE(Is(diag(tensor({7}), 1), {{0, 7}, {0, 0}}));
  EXPECT_TRUE(Is(trace(a), 6));
  EXPECT_TRUE(Is(outer(a[0], tensor({1, 2})), {{1, 2}, {-2, -4}, {3, 6}}));
  EXPECT_TRUE(Is(cross(a, a[1]), {{-3, 18, 13}, {0, 0, 0}}));
  EXPECT_TRUE(Is(kron(tensor({{1, 2}}), tensor({{1, 0}, {3, 4}})), {{1, 0, 2, 0}, {3, 4, 6, 8}}));
  EXPECT_TRUE(Is(stack({matrix_norm(a), matrix_norm(a, Norm::one), matrix_norm(a, Norm::infinity)}),
                 {std::sqrt(91), 9, 15}));
  const Tensor b = tensor({{0, -3}, {2, 0}});
  EXPECT_TRUE(Is(stack({matrix_norm(b, Norm::spectral), matrix_norm(b, Norm::nuclear)}), {3, 5}));
}

TEST(LinalgDerivatives, InBothModesAndUnderVmap) {
  const auto symmetric = [](const Tensor& x) { return x + Turned(x); };
  const std::map<std::string, Function> functions = {
      {"cholesky", [](const Tensor& x) { return cholesky(Definite(x)); }},
      {"solve", [](const Tensor& x) { return solve(flip(Definite(x), -1) + tril(x) / 4, sin(x)); }},
      {"triangular",
       [](const Tensor& x) {
         return solve_triangular(Definite(x), x, {.upper = true, .transpose = true}) +
                solve_triangular(x, x, {.unit_diagonal = true});
       }},
      {"lu", [](const Tensor& x) { return lu(x).l + lu(x).u; }},
      {"det", [](const Tensor& x) { return det(x) + slogdet(x).log; }},
      {"qr",
       [](const Tensor& x) {
         const auto [q, r] = qr(concat({x, cos(x)}, -2));
         return concat({q, r}, -2);
       }},
      {"wide qr", [](const Tensor& x) { return qr(concat({x, cos(x)}, -1)).r; }},
      {"eigh",
       [&](const Tensor& x) {
         const auto [w, v] = eigh(symmetric(x));
         return square(v) + expand_dims(w, -1);
       }},
      {"svd",
       [](const Tensor& x) {
         const auto [u, s, vh] = svd(concat({x, cos(x)}, -2));
         return matmul(square(u) + expand_dims(s, -2), square(vh)) + matmul(u, vh);
       }},
      {"pinv", [](const Tensor& x) { return pinv(concat({x, cos(x)}, -1)); }},
      {"lstsq",
       [](const Tensor& x) { return lstsq(concat({x, cos(x)}, -2), concat({sin(x), x}, -2)); }},
      {"expm", [](const Tensor& x) { return expm(6 * (x - Turned(x)) + x); }}};
  for (const auto& [name, f] : functions) {
    SCOPED_TRACE(name);
    const Tensor x = Drawn({2, 3, 3}, f64, 5), direction = Drawn({2, 3, 3}, f64, 6);
    const MultiFunction of_list = [&](const Tensors& xs) { return Tensors{f(xs[0])}; };
    EXPECT_NO_THROW(check_gradients(of_list, {x}, name == "det" ? 3 : 2));
    const Tensor moved = (f(x + 1e-6 * direction) - f(x - 1e-6 * direction)) / 2e-6;
    EXPECT_TRUE(Matches(jvp(of_list, {x}, {direction}).second[0], Read(moved), {1e-6, 1e-6}));
    EXPECT_TRUE(Near(vmap(grad(f))(x), grad(f)(x), 1e5));
  }
}

TEST(LinalgDerivatives, OfLargeMatrices) {
  const auto both = [](const Tensors& x) {
    const Tensor a = Definite(x[0]);
    return Tensors{cholesky(a), solve(a + tril(x[0]) / 100, x[0][Slice{0, {}}])};
  };
  EXPECT_NO_THROW(check_gradients(both, {Drawn({130, 130})}));
}

TEST(LinalgDerivatives, OfASingularDeterminant) {
  const Function by_minors = [](const Tensor& a) { return sum(a[0] * cross(a[1], a[2])); };
  const Function own = [](const Tensor& a) { return det(a); };
  for (const Tensor& a : {reshape(arange(1., 10., 1., f64), {3, 3}), zeros({3, 3}, f64),
                          ones({3, 3}, f64), diag(ones({2}, f64), 1), eye(3, f64)}) {
    EXPECT_TRUE(Near(grad(own)(a), grad(by_minors)(a)));
    EXPECT_TRUE(Near(hessian(own)(a), hessian(by_minors)(a)));
  }
  const Tensor shift = diag(ones({11}, f64), 1);
  EXPECT_TRUE(Near(grad(own)(shift), diag(-ones({1}, f64), -11)));
}

TEST(LinalgDerivatives, AtRepeatedValues) {
  for (const int64_t n : {3, 10}) {
    const Tensor a = 2 * eye(n, f64);
    EXPECT_TRUE(Near(grad([](const auto& x) { return square(eigh(x).values); })(a), 2 * a));
    EXPECT_TRUE(Near(grad([](const auto& x) { return log(svd(x).s); })(a), a / 4));
    EXPECT_TRUE(Near(grad([](const auto& x) { return pinv(x); })(a), full({}, -0.25, f64)));
    EXPECT_TRUE(Near(grad([](const auto& x) { return expm(x); })(a), full({}, std::exp(2), f64)));
    EXPECT_TRUE(any_of(isnan(grad([](const auto& x) { return eigh(x).vectors; })(a))).item<bool>());
    // The last vector alone is still well defined.
    const auto last = [](const Tensors& x) {
      return Tensors{square(eigh(x[0] + Turned(x[0])).vectors[{ellipsis, -1}])};
    };
    EXPECT_NO_THROW(check_gradients(last, {a + 1}));
  }
}

TEST(Linalg, WorksInALoop) {
  const auto run = [](const Tensors& x) {
    const auto step = [](const Tensor&, const Tensors& s) {
      return LoopResult{{}, {cholesky(Definite(inv(s[0])))}};
    };
    return for_loop(3, step, {Definite(x[0])}).states;
  };
  EXPECT_NO_THROW(check_gradients(run, {Drawn({2, 2})}, 2));
  const auto spectral = [](const Tensors& x) {
    const auto step = [](const Tensor&, const Tensors& s) {
      return LoopResult{
          {},
          {Definite(eigh(s[0], {.nan_on_failure = true}).vectors * s[0] / det(s[0]) + pinv(s[0]))}};
    };
    return for_loop(2, step, {Definite(x[0])}).states;
  };
  EXPECT_NO_THROW(check_gradients(spectral, {Drawn({2, 2})}, 2));
}

TEST(Linalg, ALoopOfTinyFactorsIsOneKernel) {
  const auto solved = [](const Tensor& a, const Tensor& b) {
    const Tensor factor = cholesky(a), x = cholesky_solve(factor, b);
    return solve_triangular(a, x, {.upper = true, .unit_diagonal = true}) +
           solve_triangular(a, x, {.upper = true, .transpose = true});
  };
  const auto run = [&](const Tensors& x) {
    const auto step = [&](const Tensors& row, const Tensors&) {
      return LoopResult{{solved(row[0], row[1])}, {}};
    };
    return scan(step, x, {}).outputs[0];
  };
  for (const DType dtype : {f32, f64}) {
    const Tensor a = Definite(Drawn({50, 2, 2, 2}, dtype)), b = Drawn({50, 2, 2, 3}, dtype, 2);
    const Tensor c = Definite(Drawn({50, 3, 3}, dtype)), d = Drawn({50, 3, 2}, dtype, 2);
    eval({a, b, c, d});
    const Tensor y = run({c, d});
    EXPECT_LE(StatsOf([&] { eval(y); }).kernels_run, config().jit ? 2 : 5000);
    EXPECT_TRUE(Near(y, solved(c, d)));
    EXPECT_TRUE(Near(run({a, b}), solved(a, b)));
    EXPECT_ERROR(eval(run({updated(a, {37, 1}, -1), b})), ValueError, "cholesky", "element 1",
                 "positive definite");
  }
}

TEST(LinalgErrors, ReachTheGradientOfALoop) {
  const auto total = [](const Tensor& matrices) {
    const auto step = [](const Tensors& x, const Tensors&) {
      return LoopResult{{solve(x[0], ones(2))}, {}};
    };
    return sum(scan(step, {matrices}, {}).outputs[0]);
  };
  EXPECT_ERROR(eval(grad(total)(stack({eye(2), ones({2, 2}), eye(2)}))), ValueError, "singular");
}

TEST(LinalgErrors, NameTheOpTheLineAndTheElement) {
  EXPECT_ERROR_HERE(inv(ones({2, 3})), ShapeError, "linalg::inv", "square", "(2, 3)");
  EXPECT_ERROR_HERE(solve(eye(3), ones({2, 2})), ShapeError, "(3, 3)", "(2, 2)");
  EXPECT_ERROR_HERE(qr(ones({3})), ShapeError, "matrix");
  EXPECT_ERROR_HERE(det(eye(2, c64)), ShapeError, "real", "c64");
  EXPECT_ERROR_HERE(eigh(zeros({30000, 30000})), ShapeError, "at most");
  EXPECT_ERROR_HERE(inv(reshape(arange(1., 10., 1., f64), {3, 3})).to_vector<double>(), ValueError,
                    "singular");
  for (const int64_t n : {2, 12}) {
    const Tensor scales = reshape(tensor({1, 1, 1, 1, 0, 1}), {2, 3, 1, 1}), a = scales * eye(n);
    EXPECT_ERROR_HERE(eval(cholesky(a)), ValueError, "linalg::cholesky", "(1, 1)",
                      "positive definite");
    EXPECT_ERROR_HERE(eval(solve(a[1], ones(n))), ValueError, "linalg::solve", "element 1",
                      "singular");
    EXPECT_ERROR_HERE(eval(solve_triangular(a[1], ones(n))), ValueError, "element 1", "singular");
    EXPECT_ERROR_HERE(eval(eigh(a / scales).vectors), ValueError, "linalg::eigh", "(1, 1)",
                      "finite");
    EXPECT_ERROR_HERE(eval(svdvals(a / scales)), ValueError, "linalg::svdvals", "(1, 1)");
    EXPECT_ERROR(eval(grad([](const auto& x) { return cholesky(x); })(a)), ValueError,
                 "positive definite");
    const FailureOptions quiet{.nan_on_failure = true};
    for (const Tensor& y : {cholesky(a, quiet), inv(a, quiet), eigh(a / scales, quiet).vectors,
                            expm(a / scales), inv(a / scales)})
      EXPECT_TRUE(Is(any_of(isnan(y), {-2, -1}), {{0, 0, 0}, {0, 1, 0}}));
    const auto of_the_rest = [&](const Tensor& t) {
      return where(scales > 0, cholesky(t * a, quiet), 0);
    };
    EXPECT_TRUE(Is(grad(of_the_rest)(ones({})), 2.5 * n));
  }
}

TEST(Linalg, ThreadsChangeNoBitAndNoneIsAdded) {
  const Tensor a = Definite(Drawn({500, 500}));
  const auto run = [&](int threads) {
    const ScopedConfig scoped({.threads = threads, .memoize = false});
    return Read(stack({cholesky(a), inv(a)}));
  };
  EXPECT_EQ(run(1).data, run(0).data);
  const auto threads = std::distance(std::filesystem::directory_iterator("/proc/self/task"), {});
  EXPECT_LE(threads, std::thread::hardware_concurrency());
}

}  // namespace
}  // namespace lull::test
