"""lull's files, beside TensorBoard, Pillow and SciPy."""

import numpy as np
from PIL import Image, ImageOps
from scipy.io import wavfile
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from tests.notebook.prompt import PromptTest


class ReadersTest(PromptTest):
    def loaded(self, expressions):
        self.repl("".join(f'save_array("{i}.npy", {x});\n' for i, x in enumerate(expressions)))
        return [np.load(self.folder / f"{i}.npy") for i in range(len(expressions))]

    def test_tensorboard_reads_the_scalars_of_a_resumed_run(self):
        self.repl(
            'for (int i : {0, 1}) SummaryWriter("runs/a")'
            '.add_scalar("train/größe", i + 0.5, 1L << 40 * i);'
        )
        events = EventAccumulator(str(self.folder / "runs/a")).Reload()
        self.assertEqual(
            [(x.step, x.value) for x in events.Scalars("train/größe")], [(1, 0.5), (1 << 40, 1.5)]
        )

    def test_images_load_as_in_pillow(self):
        photo = Image.fromarray(np.random.default_rng(0).integers(0, 256, (13, 21, 3), np.uint8))
        cases = {}
        for orientation in range(1, 9):
            exif = Image.Exif()
            exif[0x112] = orientation
            photo.save(path := self.folder / f"{orientation}.jpg", exif=exif)
            cases[f'load_image("{path.name}")'] = ImageOps.exif_transpose(Image.open(path))
        for mode in "1", "L", "LA", "P", "RGB", "RGBA":
            photo.convert(mode).save(path := self.folder / f"{mode}.png")
            for channels, wanted in (1, "L"), (3, "RGB"), (4, "RGBA"):
                cases[f'load_image("{path.name}", {{{channels}}})'] = Image.open(path).convert(
                    wanted
                )
        for (name, image), own in zip(cases.items(), self.loaded(cases), strict=True):
            np.testing.assert_allclose(
                own.squeeze().astype(int), image, atol="{1}" in name, err_msg=name
            )

    def test_floats_keep_sixteen_bits(self):
        depths = np.array([[0, 1, 257, 65535]], np.uint16)
        Image.fromarray(depths).save(self.folder / "a.png")
        (own,) = self.loaded(['load_image("a.png", {1, f64})'])
        np.testing.assert_allclose(own[..., 0], depths / 65535, rtol=1e-15)

    def test_pillow_and_scipy_read_what_is_saved(self):
        self.repl(
            "auto ramp = reshape(arange(240), {8, 10, 3});\n"
            'save_image("a.png", ramp); save_image("a.jpg", ramp);\n'
            "Audio sound{tensor({{0.5, -1.0}, {0.25, 0.0}}), 44100};\n"
            'save_audio("32.wav", sound); save_audio("16.wav", sound, {16});'
        )
        ramp = np.arange(240).reshape(8, 10, 3)
        np.testing.assert_array_equal(Image.open(self.folder / "a.png"), ramp)
        np.testing.assert_allclose(np.array(Image.open(self.folder / "a.jpg"), int), ramp, atol=4)
        for name, scale in ("32.wav", 1), ("16.wav", 32768):
            rate, frames = wavfile.read(self.folder / name)
            self.assertEqual((rate, (frames / scale).tolist()), (44100, [[0.5, 0.25], [-1, 0]]))
