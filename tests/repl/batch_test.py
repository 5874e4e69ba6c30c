"""Scripts and piped input, and through them the language of the prompt."""

import signal
import subprocess

from tests.repl.driver import REPL, TIMEOUT, ReplTest, wait_for_work


class BatchTest(ReplTest):
    def check(self, *entries):
        """Each entry is a line, alone or with its error or its echo after the C++ type."""
        lines, echoes, errors = [], [], {}
        for entry in entries:
            line, expected = (entry, None) if isinstance(entry, str) else entry
            lines.append(line)
            if isinstance(expected, Exception):
                errors[len(lines)] = str(expected)
            elif expected is not None:
                echoes.append(expected)
        done = self.run_repl("\n".join(lines))
        reported = [line for line in done.stderr.splitlines() if " error: " in line]
        self.assertEqual(len(reported), len(errors), done.stderr)
        for message, (number, part) in zip(reported, errors.items(), strict=True):
            self.assertRegex(message, f"^input:{number}:.*{part}")
        self.assertEqual([line.partition(") ")[2] for line in done.stdout.splitlines()], echoes)
        self.assertEqual(done.returncode, int(bool(errors)), done.stderr)

    def test_a_semicolon_computes_nothing(self):
        self.check(
            "auto x = exp(arange(4, f32));",
            "Variable v(x);",
            "x;",
            "x * 2;  // Nor with a comment.",
            "v += x;",
            ("stats().kernels_run", "0"),
            ("x[0]  // This does.", "f32 () 1.0"),
            ("stats().flushes", "1"),
        )

    def test_every_variable_gets_its_own_initializer(self):
        self.check(
            "auto a = tensor({1, 2});",
            "auto b = tensor({3, 4});",
            'std::string s = "text";',
            "Tensor c[2] = {a + b, a * b};",
            "Tensor d[1] = {b - a};",
            ("a", "i32 (2,) [1 2]"),
            ("b", "i32 (2,) [3 4]"),
            ("s", '"text"'),
            ("c[1] + d[0]", "i32 (2,) [ 5 10]"),
        )

    def test_names_may_be_defined_again_and_may_hide_others(self):
        self.check(
            "auto x = tensor({1.0, 3.0});",
            "auto x = tensor({2.0, 4.0});",
            "Tensor f(Tensor t) { return t * 2; }",
            "Tensor f(Tensor t) { return t * 3; }",
            "auto mean = lull::mean(f(x));",
            ("mean", "f32 () 9.0"),
            ("lull::mean(x)", "f32 () 3.0"),
            # The C library has these.
            "auto y1 = x + 1, index = tensor({1});",
            ("y1[index]", "f32 (1,) [5.]"),
            ("random::normal({2, 5}).shape()[1]", "5"),
            ("abs(-2.5) == 2.5 && exp(0.0) == 1", "true"),
            ("abs(-x)", "f32 (2,) [2. 4.]"),
        )

    def test_structured_bindings(self):
        self.check(
            "auto [values, places] = topk(tensor({5, 9, 7}), 2);",
            ("values + places", "i64 (2,) [10  9]"),
            "auto [values, places] = topk(values, 1)",
            ("values", "i32 (1,) [9]"),
            'std::pair pair(1, std::string("a;b"));',
            "int n = 2; if (n) { ++n; } auto& [first, _] = pair; const auto [copy, text]{pair};",
            "first += n;",
            ("pair.first * 10 + copy", "41"),
            ("text", '"a;b"'),
            ("auto [a, b, c] = pair;", Exception("2 elements")),
            ("auto [values, places] = topk(arange(2), 3);", Exception("topk")),
            ("values", "i32 (1,) [9]"),
        )

    def test_a_reference_into_a_temporary_is_shown_in_time(self):
        self.check(
            ("split(arange(6), 2)[1]", "i64 (3,) [3 4 5]"),
            ("_ + 1", "i64 (3,) [4 5 6]"),
            ("std::vector{std::string(20, 'a')}[0]", f'"{"a" * 20}"'),
            ("_.size()", "20"),
            ("std::string(20, 'b').c_str()", f'"{"b" * 20}"'),
            ("split(take(arange(2), tensor({7})), 1)[0]", Exception("take")),
            ("ones({1})", "f32 (1,) [1.]"),
            "{ Step step; }",
        )

    def test_a_script_may_start_with_a_byte_order_mark(self):
        self.assertEqual(self.run_repl("\ufeff1 + 1\r\n").stdout, "(int) 2\n")

    def test_the_last_value(self):
        self.check(
            ("_", Exception("undeclared")),
            ("arange(3)", "i64 (3,) [0 1 2]"),
            ("_ * 2", "i64 (3,) [0 2 4]"),
            "auto kept = _ + 1;",
            ("sum(_).item<int>()", "6"),
            ("_ * 7", "42"),
            "std::vector<int> list = {1, 2};",
            ("list", "{ 1, 2 }"),
            "list.clear();",
            ("_.size()", "2"),
            ("kept", "i64 (3,) [1 3 5]"),
            "kept = Tensor();",
            ("_[-1]", "i64 () 5"),
            ("std::vector<int>(1000)", "{ 0, 0, 0, ..., 0, 0, 0 }"),
            "int _ = 9;",
            ("1 + 1", "2"),
            ("_", "9"),
        )

    def test_an_index_as_in_numpy_is_an_error_that_shows_the_right_form(self):
        done = self.run_repl("auto x = eye(2);\nx[0, 1]\nauto y = x[:, 0];\nx[{0, 0}]")
        self.assertEqual(done.stdout, "(lull::Tensor) f32 () 1.0\n")
        self.assertRegex(
            done.stderr, r"(?s)input:2:.*error.* x\[\{0, 1\}\].* x\[\{Slice\{\}, 0\}\]"
        )

    def test_an_unknown_name_is_an_error_that_shows_near_ones(self):
        done = self.run_repl("concatenate({eye(2), eye(2)})\nsvd(eye(2))")
        self.assertRegex(done.stderr, r"(?s)near that are concat\b.*near that are linalg::svd")

    def test_help(self):
        def help(name):
            done = self.run_repl(f'auto x = eye(2);\nhelp("{name}")')
            self.assertEqual(done.stderr, "")
            return done.stdout

        self.assertIn("// Along one axis.\n  int64_t size(int axis) const;", help("x.size"))
        linear = help("Linear")
        self.assertIn("// linear(x, weight, bias).\nstruct Linear {", linear)
        self.assertIn("  Variable weight;  // [out, in]\n", linear)
        self.assertNotIn("Location", linear)
        self.assertRegex(help("matmull"), r"^Nothing is called matmull\. Near it:\nmatmul")
        self.assertNotIn("using", help("matmul"))
        self.assertIn("cholesky", help("linalg"))

    def test_a_script_takes_arguments(self):
        (self.folder / "a.cc").write_text(
            'for (auto word : script_arguments()) std::cout << "<" << word << ">";\n'
            "int main(int count, char** words) { std::cout << words[2]; return count; }"
        )
        done = self.run_repl(arguments=["a.cc", "-i", 'a "b"\n$c', ""])
        self.assertEqual((done.stdout, done.returncode), ('<-i><a "b"\n$c><>a "b"\n$c', 4))

    def test_a_figure_is_drawn(self):
        done = self.run_repl('plot(arange(9), {.title = "Rising"})\n_.save("a.svg")')
        self.assertRegex(done.stdout, "^ +Rising\n.*[\u2801-\u28ff]")
        self.assertIn(">Rising</text>", (self.folder / "a.svg").read_text())

    def test_a_layer_that_is_defined_again_gets_new_weights(self):
        self.check(
            "Parameters p;",
            'nn::Linear a(p / "a", 2, 2);',
            'nn::Linear a(p / "a", 2, 3);',
            'nn::Linear a(p / "a", 2, 3);',
            *['{ nn::Linear local(p / "local", 1, 1); }'] * 2,
            *['try { nn::Linear(p / "a", 2, 3); } catch (ValueError&) { a.bias += 100; }'] * 2,
            ('a.weight.is(p.at("a.weight")) && a.weight.shape()[0] == 3', "true"),
            ("min(a.bias).item() > 150", "true"),
        )

    def test_errors_leave_every_name_usable(self):
        self.check(
            "auto x = arange(3);",
            ("x + arange(2)", Exception("broadcast")),
            ("Tensor x = arange(3) + arange(2);", Exception("broadcast")),
            ("Tensor x = nothing;", Exception("undeclared")),
            ("Tensor sum = x + arange(2);", Exception("broadcast")),
            ("sum(x)", "i64 () 3"),
            "Parameters p;",
            ("nn::Linear layer(p, -1, 2);", Exception("negative")),
            ("layer", Exception("undeclared")),
            # These fail as they are read, in the echo.
            "auto bad = x[tensor({5})];",
            ("bad", Exception("out of range")),
            ("bad + 1", Exception("out of range")),
            ("Tensors{x, bad}", Exception("out of range")),
            # These fail with their result half made.
            ("bad.to_vector()", Exception("out of range")),
            ("(x - 9).to_vector<uint8_t>()", Exception("")),
            "Tensors half() { Tensors made(99, x); if (x.defined()) throw 3; return made; }",
            ("half()", Exception("not a std::exception")),
            ("half()", Exception("not a std::exception")),
            ("x", "i64 (3,) [0 1 2]"),
            # Nothing that failed is still held.
            "const auto held = memory().tensors;",
            ("bad * 2", Exception("out of range")),
            ("half()", Exception("not a std::exception")),
            ("memory().tensors - held", "0"),
        )

    def test_a_typo_does_not_break_the_templates_that_it_used(self):
        self.check(
            ("Tensors all; all.push_back(nothing);", Exception("undeclared")),
            ("std::map<int, Tensor> by_key; by_key[1] = nothing;", Exception("undeclared")),
            "Tensors all; all.push_back(arange(2));",
            "std::map<int, Tensor> by_key; by_key[1] = all[0];",
            ("by_key[1]", "i64 (2,) [0 1]"),
        )

    def test_a_missing_symbol_breaks_nothing_else(self):
        done = self.run_repl(
            'extern "C" int missing(const Variable&);\n'
            "int k = missing(Variable(ones({2})));\n"
            "Variable v(ones({2}));\n"
            "v * 2"
        )
        self.assertEqual(done.stderr, "error: missing is not defined; .L loads a library\n")
        self.assertEqual((done.stdout, done.returncode), ("(lull::Tensor) f32 (2,) [2. 2.]\n", 1))

    def test_steps_across_lines(self):
        self.check(
            "Variable w(tensor(3.0));",
            'begin_step("outer")',
            "auto y = w * w;",
            "begin_step();",
            "end_step()",
            ("gradient(y, w)", "f32 () 6.0"),
            "end_step()",
            ("gradient(y, w)", Exception("released")),
            ("y", "f32 () 9.0"),
            ("end_step()", Exception("no step open")),
        )

    def test_lambdas_and_a_model_that_trains(self):
        self.check(
            "Parameters p;",
            'nn::Linear hidden(p / "hidden", 2, 16), output(p / "output", 16, 2);',
            "auto model = checkpoint([&](const Tensor& x) { return output(tanh(hidden(x))); });",
            "auto x = tensor({{0, 0}, {0, 1}, {1, 0}, {1, 1}}, f32), y = tensor({0, 1, 1, 0});",
            "optim::Adam adam(p.trainable(), {.learning_rate = 0.05});",
            "for (int i = 0; i < 300; ++i) { Step s; adam.minimize(cross_entropy(model(x), y)); }",
            ("argmax(model(x), 1)", "i64 (4,) [0 1 1 0]"),
        )

    def test_the_examples_in_help_run(self):
        text = self.run_repl("help()").stdout
        self.assertIn("begin_step()", text)
        table = text[text.index("  Tensors") : text.index("  Steps")]
        examples = [part for line in table.splitlines() for part in line[13:].split("   ")]
        (self.folder / "a.csv").write_text("height\n4\n")
        done = self.run_repl("\n".join(['imshow(eye(2)).save("a.png");', *examples]))
        self.assertEqual((done.stderr, done.returncode), ("", 0))

    def test_a_script_runs_in_the_users_folder(self):
        (self.folder / "local.h").write_text("int Seven() { return 7; }\n")
        (self.folder / "a script.cpp").write_text(
            "#!/usr/bin/env lull-repl\n"
            "#include <fstream>\n"
            '#include "local.h"\n'
            "auto total = tensor(0);\n"
            "for (int i = 0; i < 1'000; ++i)\n"
            "\ttotal = total\n"
            "\t      + Seven();\n"
            'std::ofstream out("result");\n'
            "if (total.item() < 0) {\n"
            "}\n"
            "else\n"
            "{\n"
            "  out << total;\n"
            "}\n"
            "total"
        )
        done = self.run_repl("ignored", ["a script.cpp"])
        self.assertEqual((done.stdout, done.stderr), ("(lull::Tensor &) i32 () 7000\n", ""))
        self.assertEqual(done.returncode, 0)
        # Only the stream's destructor writes it.
        self.assertEqual((self.folder / "result").read_text(), "7000")

    def test_a_scripts_main_runs_once_and_gives_the_status(self):
        says = 'int main() {\n  std::cout << "ran";\n}\n'
        for text, output, errors, status in [
            ('#include "lull/lull.h"\n' + says, "ran", "^$", 0),
            (says + "main();", "ran", "^$", 0),
            ("int main(int n, char** v) { std::cout << v[0]; return n + 2; }", "p.cc", "^$", 3),
            ("\nint main() {\n  ones({2}) + ones({3});\n}", "", "^p.cc:2: .*\n  at p.cc:3\n$", 1),
        ]:
            (self.folder / "p.cc").write_text(text)
            done = self.run_repl(arguments=["p.cc"])
            self.assertEqual((done.stdout, done.returncode), (output, status), done.stderr)
            self.assertRegex(done.stderr, errors)

    def test_every_layer_and_pair_of_results_echoes(self):
        self.check(
            "Parameters p;",
            ('nn::Embedding(p / "e", 5, 2)', "{weight: f32 (5, 2)}"),
            ('nn::RmsNorm(p / "r", 2)', "{weight: f32 (2,), epsilon: 1e-05}"),
        )
        done = self.run_repl(
            'Parameters p;\nnn::LayerNorm(p / "l", 2)\nnn::GroupNorm(p / "g", 1, 2)\n'
            'nn::Conv2d(p / "k", 1, 2, 3)\nnn::MultiHeadAttention(p / "a", 4, 2)\n'
            "KeyValueCache cache\ncache.append(ones({1, 2}), ones({1, 2}))\n"
            'nn::BatchNorm(p / "b", 2)\nnn::GruCell(p / "u", 1, 2)\n'
            'nn::LstmCell cell(p / "c", 1, 2)\ncell(ones({1, 1}))\ntopk(arange(4), 2)'
        )
        self.assertEqual(done.stderr, "")
        self.assertNotIn("@0x", done.stdout)
        self.assertIn("  values: i64 (2,) [3 2]\n  indices: i64 (2,) [3 2]\n", done.stdout)

    def test_a_script_stops_at_its_first_error(self):
        for line, message in [
            ("ones({2}) + ones({3});", "bad.cpp:3: error: operator.*\n  at bad.cpp:3\n"),
            ("nothing;", "bad.cpp:3:1: error: use of undeclared"),
            ("for (;;) {", "bad.cpp:3: error: the input ends inside a statement"),
        ]:
            (self.folder / "bad.cpp").write_text(f"1\n\n{line}\n2\n")
            done = self.run_repl(arguments=["bad.cpp"])
            self.assertEqual((done.stdout, done.returncode), ("(int) 1\n", 1))
            self.assertRegex(done.stderr, "^" + message)

    def test_commands(self):
        (self.folder / "good.cpp").write_text("auto loaded = lull::arange(2);\n")
        self.check(
            (".undo", Exception("the commands are")),
            (".L missing.cpp", Exception("missing.cpp")),
            ".L good.cpp",
            (".5 * loaded", "f32 (2,) [0.  0.5]"),
        )

    def test_input_may_quit_early(self):
        for line, status in [(".q", 0), ("exit(7);", 7)]:
            done = self.run_repl(f"1\n{line}\n2\n")
            self.assertEqual((done.stdout, done.stderr, done.returncode), ("(int) 1\n", "", status))

    def test_a_pipe_is_answered_line_by_line_and_ctrl_c_ends_it(self):
        for rest in ["", "for (;;) eval(ones({9}) * 2);\n3\n"]:
            pipe = subprocess.PIPE
            with subprocess.Popen([REPL], stdin=pipe, stdout=pipe, env=self.env, text=True) as repl:
                self.addCleanup(repl.kill)
                print("1 + 1", file=repl.stdin, flush=True)
                self.assertEqual(repl.stdout.readline(), "(int) 2\n")
                if rest:
                    print(rest, file=repl.stdin, flush=True)
                    wait_for_work(repl.pid)
                repl.send_signal(signal.SIGINT)
                self.assertEqual(repl.wait(TIMEOUT), 130)
                self.assertEqual(repl.stdout.read(), "")
