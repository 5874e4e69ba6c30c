// Exports. //tests/onnx:compare gives them to ONNX's checker and to ONNX Runtime.
#include "lull/onnx.h"
#include "tests/testing/files.h"
#include "tests/testing/testing.h"

namespace lull::test {
namespace {

class Export : public FileTest {
 protected:
  onnx::Model Saved(const Function& f, const Tensor& example,
                    const onnx::ExportOptions& options = {}) const {
    onnx::save(
        PathOf("m.onnx"), [&](const NamedTensors& x) { return NamedTensors{{"y", f(x.at("x"))}}; },
        {{"x", example}}, options);
    return onnx::Model(PathOf("m.onnx"));
  }
};

TEST_F(Export, TakesAnyBatch) {
  const Parameters p;
  const nn::Conv2d conv(p / "conv", 1, 4, 3, {.padding = 1});
  const nn::LayerNorm norm(p / "norm", 9);
  const nn::MultiHeadAttention heads(p / "heads", 9, 3);
  const Function f = [&](const Tensor& images) {
    const Tensor x = gelu(norm(flatten(max_pool2d(conv(images), 2), 2)));
    const Tensor y = heads(x, x, x, {.causal = true});
    return concat({y - mean(y, 0), expand_dims(argmax(x), -1)}, -1);
  };
  const onnx::Model model = Saved(f, Stored({2, 1, 6, 6}));
  EXPECT_EQ(model.spec("y").shape, (Shape{unknown, 4, 10}));
  EXPECT_TRUE(Identical(model.parameters().at("conv.weight"), Read(conv.weight)));
  for (const int batch : {1, 5}) {
    const Tensor x = Stored({batch, 1, 6, 6});
    EXPECT_TRUE(Matches(model({{"x", x}}).at("y"), Read(f(x)), {1e-5}));
  }
}

TEST_F(Export, NeverBakesInTheBatch) {
  const Tensor x = ones({3, 2});
  const Function asks = [](const Tensor& y) { return y * y.size(0); };
  EXPECT_ERROR(Saved(asks, x), ValueError, "depends on a size", Line(-1));
  EXPECT_ERROR(Saved([&](const Tensor& y) { return y + x; }, x), ValueError, "size of the batch");
  EXPECT_ERROR(Saved([](const Tensor& y) { return y[2]; }, x), ValueError, "size of the batch");
  EXPECT_TRUE(Listing().empty());
  EXPECT_EQ(Saved(asks, x, {.unbatched = {"x"}}).spec("x").shape, (Shape{3, 2}));
  EXPECT_TRUE(
      Is(Saved([](const Tensor& y) { return y * y.size(1); }, x)({{"x", ones({1, 2})}}).at("y"),
         {{2, 2}}));
}

TEST_F(Export, NamesWhatItCannotExpress) {
  const Tensor x = ones({3, 2});
  EXPECT_ERROR_HERE(Saved([](const Tensor& y) { return lgamma(y); }, x), ValueError, "lgamma");
  EXPECT_ERROR(Saved([](const Tensor& y) { return dropout(y, 0.5); }, x), ValueError, "dropout",
               "training");
  const nn::Gru gru(Parameters(), 2, 2, {.batch_first = true});
  EXPECT_ERROR(Saved([&](const Tensor& y) { return gru(expand_dims(y, 1)).output; }, x), ValueError,
               "loop", "nn::Gru");
}

TEST(TraceView, HasThePrimitivesAndTheirSizes) {
  const Parameters p;
  const Variable w = p.get("w", {}, init::ones());
  const TraceView view = Subgraph([&](const Tensors& x) { return Tensors{flatten(x[0]) * w}; },
                                  {{Shape{unknown, 3}, f32}})
                             .view();
  const TraceView::Op& product = view.ops.at(view.outputs.at(0));
  EXPECT_EQ(product.name, "multiply");
  EXPECT_EQ(view.ops.at(product.operands.at(1)).variable, "w");
  const TraceView::Formula& size = view.formulas.at(product.shape.at(0).formula);
  EXPECT_EQ(size.name, "product");
  EXPECT_EQ(view.formulas.at(size.a.formula).name, "input");
  EXPECT_EQ(size.b.number, 3);
}

}  // namespace
}  // namespace lull::test
