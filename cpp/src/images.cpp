#include "images.hpp"

#include <algorithm>
#include <cctype>
#include <cfloat>
#include <cmath>
#include <fstream>
#include <opencv2/imgcodecs.hpp>
#include <opencv2/imgproc.hpp>
#include <set>
#include <stdexcept>
#include <string_view>

namespace fs = std::filesystem;

namespace {

// Includes formats that OpenCV cannot decode, so that such files are reported rather than skipped.
const std::set<std::string> image_suffixes{".avif", ".bmp", ".gif", ".heic", ".heif", ".hif", ".jfif",
                                           ".jp2",  ".jpe", ".jpeg", ".jpg", ".mpo",  ".pbm", ".pgm",
                                           ".png",  ".ppm", ".tif", ".tiff", ".webp"};

bool is_image(const fs::path& path) {
    std::string suffix = to_utf8(path.extension());
    for (char& character : suffix) character = char(std::tolower(static_cast<unsigned char>(character)));
    return image_suffixes.contains(suffix);
}

// The minimum and maximum over all channels, of the values from `floor` to `ceiling`.
std::pair<float, float> find_range(const cv::Mat& values, float floor = -FLT_MAX, float ceiling = FLT_MAX) {
    float low = FLT_MAX, high = -FLT_MAX;
    for (float value : cv::Mat1f(values.reshape(1))) {
        if (floor <= value && value <= ceiling) low = std::min(low, value), high = std::max(high, value);
    }
    return low <= high ? std::pair(low, high) : std::pair(0.0f, 0.0f);
}

// Reduce pixels of any depth to 8 bits, preserving contrast. images/bit_depth.py has the algorithm.
cv::Mat convert_to_uint8(const cv::Mat& pixels) {
    if (pixels.depth() == CV_8U) return pixels;
    cv::Mat values, median, image;
    pixels.convertTo(values, CV_32F);
    cv::Mat1f samples = values.reshape(1);  // shares its memory with `values`
    auto [low, high] = find_range(values);
    std::replace_if(samples.begin(), samples.end(), [](float value) { return !std::isfinite(value); }, low);
    cv::medianBlur(values, median, 3);
    if (const auto [min, max] = find_range(median); max > min) {
        std::tie(low, high) = find_range(values, 2 * min - max, 2 * max - min);
    }

    const float step = (high <= 1 ? 1 : high <= 255 ? 255 : 65535) / 255.0f;  // of one 8-bit level
    const float level_count = low >= 0 && high <= 65535 ? (high - low) / step : 0;
    const auto is_level = [&](float value) { return std::abs(value / step - std::rint(value / step)) < 0.001; };
    const bool keeps_scale =
        low == high || level_count >= 128 || (level_count >= 1 && std::all_of(samples.begin(), samples.end(), is_level));
    const float offset = keeps_scale ? 0 : low, divisor = keeps_scale ? step : float((double(high) - low) / 255);
    for (float& value : samples) value = std::clamp((value - offset) / divisor, 0.0f, 255.0f);
    values.convertTo(image, CV_8U);
    return image;
}

// Whether a JPEG's scan headers cover the last bit of all 64 coefficients of each component.
bool has_all_scans(const std::vector<uchar>& bytes) {
    int missing_count = 0;
    for (std::size_t position = 0; position + 4 <= bytes.size();) {
        const uchar marker = bytes[position + 1];
        if (bytes[position] != 0xFF || marker < 0xC0 || marker == 0xFF || (0xD0 <= marker && marker <= 0xD9)) {
            ++position;
            continue;
        }
        const std::size_t start = position + 4, end = position + 2 + bytes[position + 2] * 256 + bytes[position + 3];
        if (end > bytes.size()) return false;
        if (marker <= 0xC2 && end > start + 5) missing_count = 64 * bytes[start + 5];  // start of frame
        if (marker == 0xDA && end > start + 3 && (bytes[end - 1] & 0x0F) == 0) {       // start of scan
            missing_count -= bytes[start] * (bytes[end - 2] - bytes[end - 3] + 1);
        }
        position = end;
    }
    return missing_count == 0;
}

// Empty if image data is missing. A JPEG that lacks only its end marker gives the same pixels with any padding.
cv::Mat decode_jpeg(std::vector<uchar> bytes) {
    if (cv::Mat image = cv::imdecode(bytes, cv::IMREAD_COLOR); !image.empty()) return image;
    while (!bytes.empty() && bytes.back() == 0xFF) bytes.pop_back();
    const auto decode_padded = [&](uchar padding, std::initializer_list<uchar> markers) {
        std::vector<uchar> padded = bytes;
        for (uchar marker : markers) {
            padded.insert(padded.end(), 64, padding);
            padded.insert(padded.end(), {0xFF, marker});
        }
        return cv::imdecode(padded, cv::IMREAD_COLOR);
    };
    const cv::Mat first = decode_padded(0x55, {0xD0, 0xD1, 0xD2, 0xD9});  // restart markers, then the end marker
    const cv::Mat second = decode_padded(0xAA, {0xD4, 0xD5, 0xD6, 0xD9});
    const bool is_complete = has_all_scans(bytes) && !first.empty() && first.size() == second.size();
    return is_complete && cv::norm(first, second, cv::NORM_INF) == 0 ? first : cv::Mat();
}

cv::Mat3b composite_on_white(cv::Mat bgra) {
    cv::Mat3b image(bgra.size());
    std::transform(bgra.begin<cv::Vec4b>(), bgra.end<cv::Vec4b>(), image.begin(), [](cv::Vec4b pixel) {
        const float opacity = pixel[3] / 255.0f;
        return cv::Vec3b(cv::Vec3f(pixel[0], pixel[1], pixel[2]) * opacity + cv::Vec3f::all(255 * (1 - opacity)));
    });
    return image;
}

// Gray, BGR or BGRA of any depth, to 8-bit BGR.
cv::Mat3b convert_to_bgr(const cv::Mat& pixels) {
    cv::Mat image, alpha;
    if (pixels.channels() == 4) {
        cv::cvtColor(pixels, image, cv::COLOR_BGRA2BGR);
        cv::extractChannel(pixels, alpha, 3);
        alpha.convertTo(alpha, CV_8U, pixels.depth() == CV_8U ? 1 : pixels.depth() == CV_16U ? 1 / 257.0 : 255);
        cv::merge(std::vector{convert_to_uint8(image), alpha}, image);
        return composite_on_white(image);
    }
    image = convert_to_uint8(pixels);
    if (image.channels() == 1) cv::cvtColor(image, image, cv::COLOR_GRAY2BGR);
    return image;
}

}  // namespace

std::string to_utf8(const fs::path& path) {
    const std::u8string text = path.u8string();
    return {text.begin(), text.end()};
}

std::vector<fs::path> find_images(const fs::path& source) {
    if (!fs::is_directory(source)) return {source};
    std::vector<fs::path> paths;
    for (fs::recursive_directory_iterator entry(source), end; entry != end; ++entry) {
        if (to_utf8(entry->path().filename()).starts_with('.')) {
            entry.disable_recursion_pending();
        } else if (!entry->is_directory() && is_image(entry->path())) {
            paths.push_back(entry->path());
        }
    }
    if (paths.empty()) throw std::runtime_error("The directory contains no images.");
    std::ranges::sort(paths);
    return paths;
}

std::vector<cv::Mat3b> read_frames(const fs::path& path) {
    std::ifstream file(path, std::ios::binary);
    const std::vector<uchar> bytes(std::istreambuf_iterator<char>(file), {});
    if (bytes.empty()) throw std::runtime_error("The file is empty, or cannot be opened.");
    const std::string_view header(reinterpret_cast<const char*>(bytes.data()), std::min<std::size_t>(bytes.size(), 8));
    std::vector<cv::Mat> frames;
    if (header.starts_with("\xFF\xD8")) {
        frames = {decode_jpeg(bytes)};
    } else if (cv::imdecodemulti(bytes, cv::IMREAD_UNCHANGED, frames) && frames.size() == 1) {
        // Only these flags apply the EXIF orientation. A 10-bit AVIF states its own scale, so OpenCV reduces it.
        const bool keeps_depth = frames[0].depth() != CV_8U && !header.ends_with("ftyp");
        const int flags = keeps_depth ? cv::IMREAD_ANYDEPTH | cv::IMREAD_ANYCOLOR : cv::IMREAD_COLOR;
        if (frames[0].channels() != 4) frames[0] = cv::imdecode(bytes, flags);
    }
    if (frames.empty() || frames[0].empty()) {
        throw std::runtime_error("OpenCV cannot decode the file: it is corrupt, or its format is unsupported.");
    }
    std::vector<cv::Mat3b> images;
    for (const cv::Mat& frame : frames) images.push_back(convert_to_bgr(frame));
    return images;
}

void write_jpeg(const fs::path& path, const cv::Mat3b& image) {
    if (fs::exists(path)) throw std::runtime_error(to_utf8(path) + " already exists. Choose another --out.");
    std::vector<uchar> bytes;
    cv::imencode(".jpg", image, bytes);
    fs::create_directories(path.parent_path());
    std::ofstream file(path, std::ios::binary);
    file.write(reinterpret_cast<const char*>(bytes.data()), std::ssize(bytes));
    if (!file.flush()) throw std::runtime_error(to_utf8(path) + " cannot be written.");
}
