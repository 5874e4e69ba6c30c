"""The interactive parts, through a terminal."""

import re
import signal
import termios
from pathlib import Path

import pexpect

from tests.repl.driver import PROMPT, ReplTest

# Each product moves the columns of y one place to the right.
SHIFT = """\
const int n = 512;
auto shift = (reshape((arange(n) + 1) % n, {n, 1}) == arange(n)).to(f32);
auto y = ones({n, 1}) * arange(n, f32);
eval({shift, y});"""


class TerminalTest(ReplTest):
    def prepared(self, text):
        terminal = self.terminal()
        for line in text.splitlines():
            self.assertEqual(terminal.type(line), "", line)
        return terminal

    def test_the_transcript_in_the_docs(self):
        page = "".join(Path(f"docs/{name}.md").read_text() for name in ("repl", "tutorial"))
        transcript = "".join(re.findall(r"```text\n(.*?)```", page, re.DOTALL))
        entries = re.findall(rf"^({PROMPT})(.*)\n((?:(?!{PROMPT}).*\n)*)", transcript, re.MULTILINE)
        self.assertGreater(len(entries), 15)
        terminal = self.terminal()
        self.assertEqual(
            terminal.greeting, "lull, in cling. Type help() for help, and .q to quit.\n"
        )
        for prompt, line, output in entries:
            self.assertEqual(terminal.prompt, prompt, line)
            self.assertEqual(terminal.type(line), output.removesuffix("\n"), line)
        terminal.start(".q")
        self.assertEqual(terminal.exit_status(), 0)

    def test_ctrl_c_stops_a_flush_that_would_take_many_minutes(self):
        terminal = self.prepared(
            "auto y = ones({2048, 2048}); auto m = y / 2048; eval({y, m});\n"
            "for (int i = 0; i < 20000; ++i) y = matmul(m, y);"
        )
        terminal.start_busy("eval(y);")
        terminal.child.sendintr()
        self.assertIn("cancelled", terminal.answer())
        self.assertEqual(terminal.type("sum(m)"), "(lull::Tensor) f32 () 2048.0")

    def test_a_cancelled_echo_loses_nothing(self):
        terminal = self.prepared(
            SHIFT + "\nVariable count(tensor(0)); count += 1;\n"
            "for (int i = 0; i < 3 * n + 2; ++i) y = matmul(y, shift);"
        )
        terminal.start_busy("y")
        terminal.child.sendintr()
        self.assertIn("cancelled", terminal.answer())
        self.assertEqual(terminal.type("y.is_evaluated()"), "(bool) false")
        self.assertEqual(
            terminal.type("y[{7, Slice{0, 4}}]"), "(lull::Tensor) f32 (4,) [510. 511.   0.   1.]"
        )
        self.assertEqual(terminal.type("count.item<int>()"), "(int) 1")

    def test_ctrl_c_stops_a_training_loop_between_updates(self):
        # Each update adds 1 to both.
        terminal = self.prepared(
            "Variable a(zeros({}, f64)), b(zeros({100}, f64)); long done = 0;\n"
            "optim::Sgd sgd({a, b}, {.learning_rate = 1});"
        )
        for _ in range(3):
            terminal.start_busy("for (;; ++done) { Step step; sgd.minimize(-a - sum(b)); }")
            terminal.child.sendintr()
            self.assertIn("cancelled", terminal.answer())
            self.assertEqual(
                terminal.type("done > 0 && a.item() == done && sum(b).item() == 100.0 * done"),
                "(bool) true",
            )

    def test_an_unanswered_ctrl_c_does_not_cancel_the_next_statement(self):
        terminal = self.prepared("#include <unistd.h>")
        go = self.folder / "go"
        terminal.start_busy('while (access("go", F_OK) != 0) {}')
        # Two signals in a row may arrive as one.
        for _ in range(100):
            terminal.child.sendintr()
            if terminal.child.expect(["quits lull", pexpect.TIMEOUT], 1) == 0:
                break
        else:
            self.fail("it never said how to quit")
        go.touch()
        self.assertNotIn("error", terminal.answer())
        self.assertEqual(terminal.type("sum(arange(4))"), "(lull::Tensor) i64 () 6")

    def test_a_host_loop_may_poll_for_ctrl_c_and_an_endless_one_can_be_quit(self):
        terminal = self.terminal()
        terminal.start_busy("while (!withdraw_cancel()) {}")
        terminal.child.sendintr()
        self.assertNotIn("error", terminal.answer())
        terminal.start_busy("while (true) stats();")
        terminal.child.sendcontrol("\\")
        self.assertEqual(terminal.exit_status(), 128 + signal.SIGQUIT)

    def test_ctrl_c_at_the_prompt_drops_the_line_and_nothing_else(self):
        terminal = self.prepared("auto x = arange(3) * 2;")
        terminal.child.send("nonsense")
        terminal.child.sendintr()
        terminal.answer()
        terminal.child.kill(signal.SIGINT)
        self.assertEqual(terminal.type("x"), "(lull::Tensor &) i64 (3,) [0 2 4]")
        terminal.type("for (;;) {")
        terminal.type(".@")
        self.assertEqual(terminal.prompt, "lull> ")

    def test_ctrl_c_drops_an_unfinished_statement(self):
        terminal = self.prepared("auto x = arange(3) * 2;")
        terminal.type("sum(exp(x)")
        self.assertEqual(terminal.prompt, "....> ")
        terminal.child.sendintr()
        terminal.child.expect_exact("lull> ")
        self.assertEqual(terminal.type("sum(x)"), "(lull::Tensor) i64 () 6")

    def test_ctrl_c_leaves_the_numbers_of_lines_alone(self):
        terminal = self.prepared("auto x = ones({2});")
        for _ in range(2):
            terminal.child.send("nonsense")
            terminal.child.sendintr()
            terminal.answer()
        self.assertIn("at input:2", terminal.type("x + ones({3})"))

    def test_text_of_any_script_can_be_typed(self):
        terminal = self.terminal()
        terminal.start('std::cout << "<Zürich 東 🙂>" << std::endl;')
        terminal.child.expect_exact("<Zürich 東 🙂>\r\n")

    def test_tab_completes_lulls_names_the_users_and_files(self):
        (self.folder / "readings.csv").write_text("height\n4\n")
        terminal = self.prepared("auto my_matrix = eye(2); Tensors my_list = {my_matrix};")
        for typed, echo in [
            ("sum(matm\t(my_m\t, my_l\t[0]))", "f32 () 2.0"),
            ("lina\t::choles\t(my_matrix).sha\t().ran\t()", "(int) 2"),
            ("\tmy_list[0].defi\t()", "(bool) true"),
            ('load_tab\t("read\t").val\t', "[[4.]]"),
        ]:
            terminal.start(typed)
            terminal.child.expect_exact(echo + "\r\n")
            terminal.answer()
        terminal.child.send("my_\t")
        terminal.child.expect("my_list +my_matrix")

    def test_the_words_of_other_prompts_get_a_hint_unless_they_are_the_users(self):
        terminal = self.terminal()
        for word in "help", "exit", "exit()", "quit", "quit()":
            self.assertEqual(terminal.type(word), "Type help() for help, and .q to quit.")
        self.assertIn("begin_step()", terminal.type("help()"))
        terminal.type("bool quit = false;")
        self.assertEqual(terminal.type("quit"), "(bool) false")

    def test_history_and_a_clean_exit_after_errors(self):
        terminal = self.prepared("auto x = arange(2) * 2;")
        self.assertIn("undeclared identifier", terminal.type("nothing"))
        self.assertEqual(terminal.type("6 * 7"), "(int) 42")
        terminal.type("begin_step()")
        terminal.child.sendeof()
        self.assertEqual(terminal.child.expect(["error", pexpect.EOF]), 1)
        self.assertTrue(termios.tcgetattr(terminal.child.child_fd)[3] & termios.ECHO)
        self.assertEqual(terminal.exit_status(), 0)

        terminal = self.terminal()
        # Up past .q, which Ctrl-D leaves, and begin_step().
        self.assertEqual(terminal.type("\x1b[A" * 3), "(int) 42")

    def test_the_prompt_after_a_script(self):
        (self.folder / "setup.cpp").write_text("auto x = arange(3);\n")
        terminal = self.terminal("-i", "setup.cpp")
        self.assertEqual(terminal.type("x"), "(lull::Tensor &) i64 (3,) [0 1 2]")
