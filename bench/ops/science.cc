// The rows of special functions, complex numbers, statistics, linear algebra and Fourier
// transforms.
#include "bench/ops/inputs.h"
#include "bench/ops/table.h"
#include "lull/lull.h"

namespace bench::ops {
namespace {

using namespace lull;

LoopResult Damp(const Tensor& /*index*/, const Tensors& states) { return {{}, {states[0] * 0.5}}; }
Tensor Bowl(const Tensor& x) { return sum(cosh(x - 1)); }
Tensor Misses(const Tensor& x) { return sinh(x - 1); }

// clang-format off
constexpr Row kRows[] = {
  {"exp2", "N", "f64 f32 backward", OP(exp2(a)), "a.exp2()", "np.exp2(a)"},
  {"log10", "pos:N", "f64 f32 backward", OP(log10(a)), "a.log10()", "np.log10(a)"},
  {"asinh", "N", "f64 f32 backward", OP(asinh(a)), "a.asinh()", "np.arcsinh(a)"},
  {"atanh", "N", "f64 f32 backward", OP(atanh(a)), "a.atanh()", "np.arctanh(a)"},
  {"lgamma", "pos:N", "f64 f32 backward", OP(lgamma(a)), "a.lgamma()", "ss.gammaln(a)"},
  {"digamma", "pos:N", "f64 f32", OP(digamma(a)), "a.digamma()", "ss.digamma(a)"},
  {"erfc", "N", "f64 f32 backward", OP(erfc(a)), "a.erfc()", "ss.erfc(a)"},
  {"erfinv", "N", "f64 f32 backward", OP(erfinv(a)), "a.erfinv()", "ss.erfinv(a)"},
  {"ndtr", "N", "f64 f32 backward", OP(ndtr(a)), "ts.ndtr(a)", "ss.ndtr(a)"},
  {"log_ndtr", "N", "f64 f32 backward", OP(log_ndtr(a)), "ts.log_ndtr(a)", "ss.log_ndtr(a)"},
  {"log_sigmoid", "N", "f64 f32 backward", OP(log_sigmoid(a)), "F.logsigmoid(a)", "ss.log_expit(a)"},
  {"acosh", "pos:N", "f64 f32 backward", OP(acosh(a + 1)), "(a + 1).acosh()", "np.arccosh(a + 1)"},
  {"ndtri", "pos:N", "f64 f32 backward", OP(ndtri(a / 3)), "ts.ndtri(a / 3)", "ss.ndtri(a / 3)"},
  {"polygamma", "pos:N", "f64 f32", OP(polygamma(2, a)), "a.polygamma(2)"},
  {"hypot", "N pos:N", "f64 f32 backward", OP(hypot(a, b)), "a.hypot(b)", "np.hypot(a, b)"},
  {"logaddexp", "N pos:N", "f64 f32 backward", OP(logaddexp(a, b)), "a.logaddexp(b)", "np.logaddexp(a, b)"},
  {"xlogy", "N pos:N", "f64 f32 backward", OP(xlogy(a, b)), "a.xlogy(b)", "ss.xlogy(a, b)"},

  {"complex", "N N", "f64 f32", OP(complex(a, b)), "torch.complex(a, b)"},
  {"real", "N", "c64 c128", OP(real(a)), "a.real.contiguous()", "dense(a.real)"},
  {"imag", "N", "c64 c128", OP(imag(a)), "a.imag.contiguous()", "dense(a.imag)"},
  {"conj", "N", "c64 c128", OP(conj(a)), "a.conj_physical()", "a.conj()"},
  {"angle", "N", "c64 c128", OP(angle(a)), "a.angle()", "np.angle(a)"},
  {"abs complex", "N", "c64 c128", OP(abs(a)), "a.abs()", "np.abs(a)"},
  {"exp complex", "N", "c64 c128", OP(exp(a)), "a.exp()", "np.exp(a)"},
  {"operator+ complex", "N N", "c64 c128", OP(a + b), "a + b", "a + b"},
  {"operator* complex", "N N", "c64 c128", OP(a * b), "a * b", "a * b"},
  {"operator/ complex", "N N", "c64 c128", OP(a / b), "a / b", "a / b"},
  {"sum complex", "RxC", "c64 c128", OP(sum(a, 1)), "a.sum(1)", "a.sum(1)"},
  {"matmul complex", "KxK KxK", "c64 c128", OP(matmul(a, b)), "a @ b", "a @ b"},

  {"median", "N", "f64 f32", OP(median(a)), "", "np.median(a)"},
  {"quantile", "RxC", "f64 f32", OP(quantile(a, 0.9, 1)), "a.quantile(0.9, 1)", "np.quantile(a, 0.9, 1)"},
  {"cov", "HxC", "f64 f32 backward", OP(cov(a)), "a.cov()"},
  {"corrcoef", "HxC", "f64 f32", OP(corrcoef(a)), "a.corrcoef()"},
  {"histogram", "N", "f64", OP(histogram(a, 100).counts), "", "np.histogram(a, 100)[0]"},
  {"diff", "RxC", "f64 f32 backward", OP(diff(a)), "a.diff()", "np.diff(a)"},
  {"searchsorted", "C N", "f64 f32", WITH(Stored(sort(a)), searchsorted(m, b)), "m = a.sort()[0]; torch.searchsorted(m, b)", "m = np.sort(a); np.searchsorted(m, b)"},
  {"interp", "C N", "f64", WITH(Stored(sort(a)), interp(b, m, a)), "", "m = np.sort(a); np.interp(b, m, a)"},
  {"random::exponential", "N", "f64 random", OP(random::exponential(a.shape(), f64)), "torch.empty_like(a).exponential_()", "rng.standard_exponential(a.shape)"},
  {"random::gamma", "pos:N", "f64 random", OP(random::gamma(a)), "torch._standard_gamma(a)", "rng.standard_gamma(a)"},
  {"random::beta", "pos:N pos:N", "f64 random", OP(random::beta(a, b)), "", "rng.beta(a, b)"},
  {"random::poisson", "pos:N", "f64 random", OP(random::poisson(8 * a)), "", "rng.poisson(8 * a)"},
  {"for_loop", "N", "f32", OP(for_loop(20, Damp, {a}).states), "", "halved(a, 20)"},

  {"linalg::cholesky", "spd:BxHxH", "f64 f32 backward", OP(linalg::cholesky(a)), "tl.cholesky(a)", "np.linalg.cholesky(a)"},
  {"linalg::solve", "spd:BxHxH BxHx4", "f64 f32 backward", OP(linalg::solve(a, b)), "tl.solve(a, b)", "np.linalg.solve(a, b)"},
  {"linalg::solve_triangular", "spd:KxK KxK", "f64 f32 backward", OP(linalg::solve_triangular(a, b)), "tl.solve_triangular(a, b, upper=False)", "sl.solve_triangular(a, b, lower=True, check_finite=False)"},
  {"linalg::cholesky_solve", "spd:KxK KxH", "f64 f32", OP(linalg::cholesky_solve(a, b)), "b.cholesky_solve(a)", "sl.cho_solve((a, True), b, check_finite=False)"},
  {"linalg::inv", "spd:BxHxH", "f64 f32 backward", OP(linalg::inv(a)), "tl.inv(a)", "np.linalg.inv(a)"},
  {"linalg::det", "spd:BxHxH", "f64 f32 backward", OP(linalg::det(a)), "tl.det(a)", "np.linalg.det(a)"},
  {"linalg::slogdet", "spd:BxHxH", "f64 f32 backward", OP(linalg::slogdet(a).log), "tl.slogdet(a)[1]", "np.linalg.slogdet(a)[1]"},
  {"linalg::lstsq", "KxH K", "f64 f32", OP(linalg::lstsq(a, b)), "tl.lstsq(a, b)[0]", "sl.lstsq(a, b, check_finite=False)[0]"},
  {"linalg::pinv", "KxH", "f64 f32 backward", OP(linalg::pinv(a)), "tl.pinv(a)", "np.linalg.pinv(a)"},
  {"linalg::expm", "spd:BxHxH", "f64 f32 backward", OP(linalg::expm(a)), "tl.matrix_exp(a)", "sl.expm(a)"},
  {"linalg::lu", "spd:BxHxH", "f64 f32", OP(linalg::lu(a).u), "tl.lu(a)[2]"},
  {"linalg::qr", "KxH", "f64 f32 backward", OP(linalg::qr(a).q), "tl.qr(a)[0]", "np.linalg.qr(a)[0]"},
  {"linalg::eigh", "spd:BxHxH", "f64", OP(abs(linalg::eigh(a).vectors)), "tl.eigh(a)[1].abs()", "abs(np.linalg.eigh(a)[1])"},
  {"linalg::eigvalsh", "spd:BxHxH", "f64 f32 backward", OP(linalg::eigvalsh(a)), "tl.eigvalsh(a)", "np.linalg.eigvalsh(a)"},
  {"linalg::svd", "KxH", "f64", OP(abs(linalg::svd(a).u)), "tl.svd(a, False)[0].abs()", "abs(np.linalg.svd(a, False)[0])"},
  {"linalg::svdvals", "KxH", "f64 f32 backward", OP(linalg::svdvals(a)), "tl.svdvals(a)", "np.linalg.svdvals(a)"},
  {"linalg::diagonal", "BxKxK", "f64 f32", OP(linalg::diagonal(a)), "tl.diagonal(a).contiguous()"},
  {"linalg::diag_embed", "BxK", "f64 f32", OP(linalg::diag_embed(a)), "a.diag_embed()"},
  {"linalg::diag", "K", "f64 f32", OP(linalg::diag(a)), "a.diag()", "np.diag(a)"},
  {"linalg::trace", "KxK", "f64 f32", OP(linalg::trace(a)), "a.trace()"},
  {"linalg::outer", "R C", "f64 f32 backward", OP(linalg::outer(a, b)), "a.outer(b)", "np.outer(a, b)"},
  {"linalg::cross", "Nx3 Nx3", "f64 f32 backward", OP(linalg::cross(a, b)), "tl.cross(a, b)"},
  {"linalg::kron", "HxH 8x8", "f64 f32 backward", OP(linalg::kron(a, b)), "a.kron(b)", "np.kron(a, b)"},
  {"linalg::matrix_norm", "BxKxK", "f64 f32", OP(linalg::matrix_norm(a)), "tl.matrix_norm(a)"},

  {"fft::fft", "RxC", "c64 c128", OP(fft::fft(a)), "tf.fft(a)", "sf.fft(a)"},
  {"fft::ifft", "RxC", "c64 c128", OP(fft::ifft(a)), "tf.ifft(a)", "sf.ifft(a)"},
  {"fft::irfft", "RxC", "c64 c128", OP(fft::irfft(a)), "tf.irfft(a)", "sf.irfft(a)"},
  {"fft::rfft", "RxC", "f64 f32", OP(fft::rfft(a)), "tf.rfft(a)", "sf.rfft(a)"},
  {"fft::fftn", "KxK", "c64 c128", OP(fft::fftn(a)), "tf.fftn(a)", "sf.fftn(a)"},
  {"fft::ifftn", "KxK", "c64 c128", OP(fft::ifftn(a)), "tf.ifftn(a)", "sf.ifftn(a)"},
  {"fft::irfftn", "KxK", "c64 c128", OP(fft::irfftn(a)), "tf.irfftn(a)", "sf.irfftn(a)"},
  {"fft::rfftn", "KxK", "f64 f32", OP(fft::rfftn(a)), "tf.rfftn(a)", "sf.rfftn(a)"},
  {"fft::fftshift", "RxC", "f32", OP(fft::fftshift(a)), "tf.fftshift(a)", "sf.fftshift(a)"},
  {"fft::ifftshift", "RxC", "f32", OP(fft::ifftshift(a)), "tf.ifftshift(a)", "sf.ifftshift(a)"},
  {"fft::fftfreq", "N", "f32", OP(fft::fftfreq(a.size())), "tf.fftfreq(len(a))"},
  {"fft::rfftfreq", "N", "f32", OP(fft::rfftfreq(a.size())), "tf.rfftfreq(len(a))"},
  {"fft::hann_window", "N", "f32", OP(fft::hann_window(a.size())), "torch.hann_window(len(a))"},
  {"fft::hamming_window", "N", "f32", OP(fft::hamming_window(a.size())), "torch.hamming_window(len(a))"},
  {"fft::blackman_window", "N", "f32", OP(fft::blackman_window(a.size())), "torch.blackman_window(len(a))"},
  {"fft::stft", "N H", "f32", OP(fft::stft(a, 64, {.window = b})), "a.stft(64, win_length=len(b), window=b, return_complex=True)"},
  {"fft::istft", "33xC", "c64", OP(fft::istft(a, 64)), "a.istft(64)"},

  {"optim::lbfgs", "pos:H", "f64", OP(round(1e3 * optim::lbfgs(Bowl, a).x)), "", "np.round(1e3 * so.minimize(lambda x: (np.cosh(x - 1).sum(), np.sinh(x - 1)), a, jac=True, method='L-BFGS-B').x)"},
  {"optim::levenberg_marquardt", "pos:H", "f64", OP(round(1e3 * optim::levenberg_marquardt(Misses, a).x)), "", "np.round(1e3 * so.least_squares(lambda x: np.sinh(x - 1), a, method='lm').x)"},
};

// A factorization runs whole for any of its parts. These read one that has no choice of signs.
constexpr Row kSizeRows[] = {
  {"linalg::cholesky 4", "spd:f64:4x4", "", OP(linalg::cholesky(a)), "tl.cholesky(a)", "sl.cholesky(a, lower=True, check_finite=False)"},
  {"linalg::solve 4", "spd:f64:4x4 f64:4", "", OP(linalg::solve(a, b)), "tl.solve(a, b)", "np.linalg.solve(a, b)"},
  {"linalg::qr 4", "f64:4x4", "", OP(linalg::qr(a).q), "tl.qr(a)[0]", "sl.qr(a, check_finite=False)[0]"},
  {"linalg::eigh 4", "spd:f64:4x4", "", OP(linalg::eigh(a).values), "tl.eigh(a)[0]", "np.linalg.eigh(a)[0]"},
  {"linalg::svd 4", "f64:4x4", "", OP(linalg::svd(a).s), "tl.svd(a)[1]", "sl.svd(a, check_finite=False)[1]"},
  {"linalg::cholesky 30", "spd:f64:30x30", "", OP(linalg::cholesky(a)), "tl.cholesky(a)", "sl.cholesky(a, lower=True, check_finite=False)"},
  {"linalg::solve 30", "spd:f64:30x30 f64:30", "", OP(linalg::solve(a, b)), "tl.solve(a, b)", "np.linalg.solve(a, b)"},
  {"linalg::qr 30", "f64:30x30", "", OP(linalg::qr(a).q), "tl.qr(a)[0]", "sl.qr(a, check_finite=False)[0]"},
  {"linalg::eigh 30", "spd:f64:30x30", "", OP(linalg::eigh(a).values), "tl.eigh(a)[0]", "np.linalg.eigh(a)[0]"},
  {"linalg::svd 30", "f64:30x30", "", OP(linalg::svd(a).s), "tl.svd(a)[1]", "sl.svd(a, check_finite=False)[1]"},
  {"linalg::cholesky 200", "spd:f64:200x200", "", OP(linalg::cholesky(a)), "tl.cholesky(a)", "sl.cholesky(a, lower=True, check_finite=False)"},
  {"linalg::solve 200", "spd:f64:200x200 f64:200", "", OP(linalg::solve(a, b)), "tl.solve(a, b)", "np.linalg.solve(a, b)"},
  {"linalg::qr 200", "f64:200x200", "", OP(linalg::qr(a).q), "tl.qr(a)[0]", "sl.qr(a, check_finite=False)[0]"},
  {"linalg::eigh 200", "spd:f64:200x200", "", OP(linalg::eigh(a).values), "tl.eigh(a)[0]", "np.linalg.eigh(a)[0]"},
  {"linalg::svd 200", "f64:200x200", "", OP(linalg::svd(a).s), "tl.svd(a)[1]", "sl.svd(a, check_finite=False)[1]"},
  {"linalg::cholesky 2000", "spd:f64:2000x2000", "", OP(linalg::cholesky(a)), "tl.cholesky(a)", "sl.cholesky(a, lower=True, check_finite=False)"},
  {"linalg::solve 2000", "spd:f64:2000x2000 f64:2000", "", OP(linalg::solve(a, b)), "tl.solve(a, b)", "np.linalg.solve(a, b)"},
  {"linalg::qr 1000", "f64:1000x1000", "", OP(linalg::qr(a).q), "tl.qr(a)[0]", "sl.qr(a, check_finite=False)[0]"},
  {"linalg::eigh 1000", "spd:f64:1000x1000", "", OP(linalg::eigh(a).values), "tl.eigh(a)[0]", "np.linalg.eigh(a)[0]"},
  {"linalg::svd 1000", "f64:1000x1000", "", OP(linalg::svd(a).s), "tl.svd(a)[1]", "sl.svd(a, check_finite=False)[1]"},
  {"linalg::solve 100000 of 3", "spd:f64:100000x3x3 f64:100000x3x1", "", OP(linalg::solve(a, b)), "tl.solve(a, b)", "np.linalg.solve(a, b)"},
  {"linalg::solve 100000 of 6", "spd:f64:100000x6x6 f64:100000x6x1", "", OP(linalg::solve(a, b)), "tl.solve(a, b)", "np.linalg.solve(a, b)"},
  {"linalg::eigh 100000 of 3", "spd:f64:100000x3x3", "", OP(linalg::eigh(a).values), "tl.eigh(a)[0]", "np.linalg.eigh(a)[0]"},
  {"fft::fft 4 c64", "c64:4", "", OP(fft::fft(a)), "tf.fft(a)", "sf.fft(a)"},
  {"fft::fft 4 c128", "c128:4", "", OP(fft::fft(a)), "tf.fft(a)", "sf.fft(a)"},
  {"fft::rfft 4", "f32:4", "", OP(fft::rfft(a)), "tf.rfft(a)", "sf.rfft(a)"},
  {"fft::fft 64 c64", "c64:64", "", OP(fft::fft(a)), "tf.fft(a)", "sf.fft(a)"},
  {"fft::fft 64 c128", "c128:64", "", OP(fft::fft(a)), "tf.fft(a)", "sf.fft(a)"},
  {"fft::rfft 64", "f32:64", "", OP(fft::rfft(a)), "tf.rfft(a)", "sf.rfft(a)"},
  {"fft::fft 1000 c64", "c64:1000", "", OP(fft::fft(a)), "tf.fft(a)", "sf.fft(a)"},
  {"fft::fft 1000 c128", "c128:1000", "", OP(fft::fft(a)), "tf.fft(a)", "sf.fft(a)"},
  {"fft::rfft 1000", "f32:1000", "", OP(fft::rfft(a)), "tf.rfft(a)", "sf.rfft(a)"},
  {"fft::fft 4096 c64", "c64:4096", "", OP(fft::fft(a)), "tf.fft(a)", "sf.fft(a)"},
  {"fft::fft 4096 c128", "c128:4096", "", OP(fft::fft(a)), "tf.fft(a)", "sf.fft(a)"},
  {"fft::rfft 4096", "f32:4096", "", OP(fft::rfft(a)), "tf.rfft(a)", "sf.rfft(a)"},
  {"fft::fft 10007 c64", "c64:10007", "", OP(fft::fft(a)), "tf.fft(a)", "sf.fft(a)"},
  {"fft::fft 10007 c128", "c128:10007", "", OP(fft::fft(a)), "tf.fft(a)", "sf.fft(a)"},
  {"fft::rfft 10007", "f32:10007", "", OP(fft::rfft(a)), "tf.rfft(a)", "sf.rfft(a)"},
  {"fft::fft 65536 c64", "c64:65536", "", OP(fft::fft(a)), "tf.fft(a)", "sf.fft(a)"},
  {"fft::fft 65536 c128", "c128:65536", "", OP(fft::fft(a)), "tf.fft(a)", "sf.fft(a)"},
  {"fft::rfft 65536", "f32:65536", "", OP(fft::rfft(a)), "tf.rfft(a)", "sf.rfft(a)"},
  {"fft::fft 1048576 c64", "c64:1048576", "", OP(fft::fft(a)), "tf.fft(a)", "sf.fft(a)"},
  {"fft::fft 1048576 c128", "c128:1048576", "", OP(fft::fft(a)), "tf.fft(a)", "sf.fft(a)"},
  {"fft::rfft 1048576", "f32:1048576", "", OP(fft::rfft(a)), "tf.rfft(a)", "sf.rfft(a)"},
};
// clang-format on

}  // namespace

Rows ScienceRows() { return kRows; }
Rows SizeRows() { return kSizeRows; }

}  // namespace bench::ops
