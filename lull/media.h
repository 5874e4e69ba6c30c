// Images and sound, in the library lull-media. A file that is missing, cut off, damaged or of
// another format is a FileError. Saving is atomic, as with save.
#pragma once

#include <cstdint>
#include <string>

#include "lull/lull.h"

namespace lull {

struct LoadImageOptions {
  int channels = 3;     // 1: grey; 3: red, green and blue; 4: those and alpha.
  DType dtype = u8;     // A float goes from 0 to 1, and keeps all of a PNG's 16 bits.
  bool upright = true;  // Turns a JPEG as its EXIF orientation says.
};
// Reads PNG or JPEG, whatever the file's name, as [height, width, channels]. Gamma and colour
// profiles are ignored.
Tensor load_image(const std::string& path, LoadImageOptions options = {},
                  Location = Location::current());

struct SaveImageOptions {
  int quality = 95;  // Of a JPEG, from 1 to 100.
};
// Writes .png, .jpg or .jpeg. The image is [height, width], or has a last axis of 1, 3 or, for a
// PNG, 4. Integers go from 0 to 255, and floats from 0 to 1; any other value is a ValueError.
void save_image(const std::string& path, Input image, SaveImageOptions options = {});

struct Audio {
  Tensor samples;  // [channels, frames], or [frames] for saving one channel. Full scale is 1.
  int64_t rate;    // Frames in a second.
};
// Reads WAV, with integers of 8 to 32 bits or floats, as f32.
Audio load_audio(const std::string& path, Location = Location::current());

struct SaveAudioOptions {
  int bits = 32;  // 32: floats. 16: integers, for which a sample beyond full scale is a ValueError.
};
// Writes .wav.
void save_audio(const std::string& path, const Audio& audio, SaveAudioOptions options = {},
                Location = Location::current());

}  // namespace lull
