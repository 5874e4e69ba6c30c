"""Tests what liblull.so shows to the dynamic linker."""

import re
import subprocess
import unittest
from pathlib import Path

LIBRARY = "liblull.so"


def output_of(*command):
    return subprocess.check_output(command, text=True)


def symbols(*options):
    return output_of("nm", "--dynamic", "--just-symbols", *options, LIBRARY).splitlines()


class ExportsTest(unittest.TestCase):
    def setUp(self):
        self.exports = symbols("--defined-only", "--demangle")

    def matching(self, pattern):
        return [name for name in self.exports if re.search(pattern, name)]

    def test_exports_the_api(self):
        for name in (
            r"^lull::matmul\(",
            r"^lull::operator\+\(",
            r"^lull::Tensor::Tensor\(",
            r"^lull::nn::Linear::Linear\(",
            r"^lull::internal::copy_from_host\(",
            r"^typeinfo for lull::ShapeError$",
        ):
            self.assertTrue(self.matching(name), name)

    def test_exports_nothing_from_another_namespace(self):
        # A template's name follows its return type.
        ours = r"^([^(<]* |.*> )?(lull::|cling::printValue\b)"
        self.assertEqual(set(self.exports) - set(self.matching(ours)), set())

    def test_exports_no_inner_layer_or_dependency(self):
        hidden = r"\b(absl|hwy|Xbyak|tbb|lull::(graph|kernels|scheduler))::"
        self.assertEqual(self.matching(hidden), [])
        self.assertEqual(self.matching(r"^lull::internal::(Node|Access|\w+State)::"), [])

    def test_exports_only_names_from_the_public_headers(self):
        text = "".join(header.read_text() for header in Path("lull").glob("*.h"))
        names = re.findall(r"^lull::([\w:]+)", "\n".join(self.exports), re.MULTILINE)
        words = set(re.findall(r"\w+", " ".join(names)))
        self.assertEqual(words - set(re.findall(r"\w+", text)), set())

    def test_imports_no_thread_local(self):
        # Or it could not be opened in a process that has opened libstdc++ late, as Python does.
        self.assertNotRegex(output_of("readelf", "--dyn-syms", "--wide", LIBRARY), r" TLS .* UND ")

    def test_imports_its_dependencies_under_names_of_its_own(self):
        imports = [name.partition("@")[0] for name in symbols("--undefined-only")]
        for library in "absl", "hwy", "inflate|^gz":
            names = [name for name in imports if re.search(library, name, re.IGNORECASE)]
            self.assertTrue(names, library)
            self.assertEqual([name for name in names if not name.endswith(".lull")], [])
        self.assertNotRegex(output_of("readelf", "--dynamic", LIBRARY), r"\[lib(absl|hwy|z\.)")

    def test_calls_itself_and_reads_thread_locals_directly(self):
        relocations = output_of("readelf", "--relocs", "--wide", LIBRARY)
        self.assertNotRegex(relocations, r"JUMP_SLO.* _ZNK?4lull")
        self.assertIn("TPOFF64", relocations)
        self.assertNotIn("DTPMOD64", relocations)

    def test_its_thread_locals_fit_the_room_that_dlopen_has(self):
        # glibc keeps about 1,600 bytes for all the libraries that a process opens.
        segments = output_of("readelf", "--segments", "--wide", LIBRARY)
        size = re.search(r"TLS +(?:0x\w+ +){4}(0x\w+)", segments)[1]
        self.assertLessEqual(int(size, 16), 512)
