"""The kernel, installed as a user would, under Jupyter's own client."""

import re
from xml.etree import ElementTree

import nbclient
import nbformat
from jupyter_client.manager import start_new_kernel

from tests.notebook.prompt import ROOT, PromptTest


class KernelTest(PromptTest):
    def setUp(self):
        super().setUp()
        self.assertIn("Installed", self.repl("", "--install-kernel"))

    def start(self):
        self.manager, self.client = start_new_kernel(kernel_name="lull", cwd=self.folder)
        self.addCleanup(self.manager.shutdown_kernel)
        self.addCleanup(self.client.stop_channels)

    def execute(self, code, on_text=lambda text: None):
        """The status, and the outputs' texts by their stream or type."""
        texts = {}

        def take(message):
            kind, content = message["msg_type"], message["content"]
            text = content.get("text") or content.get("evalue")
            if text := text or content.get("data", {}).get("text/plain"):
                texts[content.get("name", kind)] = texts.get(content.get("name", kind), "") + text
                on_text(text)

        reply = self.client.execute_interactive(code, output_hook=take, timeout=90)
        return reply["content"]["status"], texts

    def test_the_tutorial(self):
        notebook = nbformat.read(ROOT / "docs/tutorial.ipynb", as_version=4)
        nbclient.execute(notebook, cwd=self.folder)
        outputs = [
            one.get("data", {}) for cell in notebook.cells for one in cell.get("outputs", [])
        ]
        texts = [
            set(ElementTree.fromstring(one["image/svg+xml"]).itertext())
            for one in outputs
            if "image/svg+xml" in one
        ]
        self.assertEqual(len(texts), 4)
        self.assertTrue(any("exp" in text for text in texts[1]), texts[1])
        self.assertLessEqual({"Growth", "trees", "model", "age, years"}, texts[3])
        fitted = re.search(r"f64 \(2,\) \[(.*?)\]", str(outputs))[1].split()
        self.assertAlmostEqual(float(fitted[0]), 30, delta=0.6)
        self.assertAlmostEqual(float(fitted[1]), 25, delta=1.5)
        self.assertTrue((self.folder / "growth.png").exists())

    def test_a_failed_stream_leaves_the_kernel_answering(self):
        self.start()
        self.assertEqual(self.execute("std::cout.setstate(std::ios::failbit);")[0], "ok")
        self.assertEqual(self.execute('std::cout << "heard";')[1]["stdout"], "heard")

    def test_a_cell_stops_at_its_first_error_and_the_next_goes_on(self):
        self.start()
        status, texts = self.execute('int n = 1; puts("é");\nones({2}) + ones({3})\nn = 2;')
        self.assertEqual((status, texts["stdout"]), ("error", "é\n"))
        self.assertIn("at cell:2", texts["stderr"])
        self.assertEqual(self.execute("std::cin >> n;\nn"), ("ok", {"execute_result": "(int) 1"}))

    def test_completion_and_help(self):
        self.start()
        self.execute("auto my_matrix = eye(2);")
        code = '"é"; my_matrix.sh'
        reply = self.client.complete(code + ")", len(code), reply=True)["content"]
        self.assertEqual((reply["matches"], reply["cursor_start"]), (["shape"], len(code) - 2))
        reply = self.client.inspect("x = matmul(", reply=True)["content"]
        self.assertIn("Tensor matmul(", reply["data"]["text/plain"])

    def test_an_interrupt_stops_a_loop_and_keeps_the_variables(self):
        self.start()
        self.execute("Variable w(zeros({}));")
        loop = 'for (puts("started");;) { Step step; w += 1; eval(w); }'
        status, texts = self.execute(
            "w += 1; eval(w);\n" + loop,
            lambda text: "started" in text and self.manager.interrupt_kernel(),
        )
        self.assertEqual((status, texts["error"]), ("error", "the cell was interrupted"))
        self.manager.interrupt_kernel()
        self.assertEqual(self.execute("w.item() > 0")[1], {"execute_result": "(bool) true"})

    def test_a_crash_is_reported_and_a_new_prompt_starts(self):
        self.start()
        self.assertIn("none of its variables", self.execute("abort();")[1]["error"])
        self.assertEqual(self.execute("6 * 7"), ("ok", {"execute_result": "(int) 42"}))
