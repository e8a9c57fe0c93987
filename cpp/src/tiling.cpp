#include "tiling.hpp"

#include <algorithm>
#include <cmath>
#include <opencv2/imgproc.hpp>

namespace {

// Like Python's round, nearbyint rounds half to even. std::round would differ by a pixel.
int round_half_to_even(double value) { return int(std::nearbyint(value)); }

// Bilinear resizing below half size would skip pixels, and thin lines with them, so halve first.
cv::Mat3b resize_image(cv::Mat3b image, cv::Size size) {
    while (image.cols > 2 * size.width && image.rows > 2 * size.height) {
        cv::resize(image, image, {image.cols / 2, image.rows / 2});
    }
    if (image.size() != size) cv::resize(image, image, size);
    return image;
}

// Bicubic resizing, then an unsharp mask: a model has learned only sharp edges.
cv::Mat3b enlarge_image(const cv::Mat3b& image, cv::Size size) {
    cv::Mat3b enlarged, blurred;
    cv::resize(image, enlarged, size, 0, 0, cv::INTER_CUBIC);
    cv::GaussianBlur(enlarged, blurred, {}, double(size.width) / image.cols);
    cv::addWeighted(enlarged, 2, blurred, -1, 0, enlarged);
    return enlarged;
}

std::vector<Span> compute_spans(int length, int tile_length, int overlap) {
    const int tile_count = std::max(1, int(std::ceil(double(length - overlap) / (tile_length - overlap))));
    const double margin = overlap / 8.0;  // two tiles may predict slightly different centers: both keep the box
    std::vector<Span> spans(tile_count);
    for (int i = 1; i < tile_count; ++i) {
        spans[i].start = round_half_to_even(i * (double(length - tile_length) / (tile_count - 1)));
        const double midpoint = (spans[i - 1].start + tile_length + spans[i].start) / 2.0;
        spans[i - 1].valid_end = midpoint + margin - spans[i - 1].start;
        spans[i].valid_start = midpoint - margin - spans[i].start;
    }
    return spans;
}

}  // namespace

bool Tile::contains_center(cv::Point2d center) const {
    return column.valid_start <= center.x && center.x <= column.valid_end &&  //
           row.valid_start <= center.y && center.y <= row.valid_end;
}

cv::Point2d Tile::to_source(cv::Point2d point) const {
    return {(point.x - shift.x) / scale.x, (point.y - shift.y) / scale.y};
}

void for_each_tile(const cv::Mat3b& image, const ResizeConfig& config,
                   const std::function<void(const Tile&)>& callback) {
    // A letterbox is a single tile, at the scale that just fits.
    cv::Size input_size = config.input_size;
    const double fit_scale = std::min(double(input_size.width) / image.cols, double(input_size.height) / image.rows);
    const double scale = config.scale.value_or(fit_scale);
    const cv::Size size(std::max(1, round_half_to_even(image.cols * scale)),
                        std::max(1, round_half_to_even(image.rows * scale)));
    const cv::Mat3b resized = config.scale > 1 ? enlarge_image(image, size) : resize_image(image, size);
    if (const auto stride = config.minimal_stride; stride && !config.scale) {
        input_size = (size + cv::Size(*stride - 1, *stride - 1)) / *stride * *stride;
    }
    const cv::Point2d axis_scales(double(size.width) / image.cols, double(size.height) / image.rows);

    for (const Span& row : compute_spans(size.height, input_size.height, config.overlap)) {
        for (const Span& column : compute_spans(size.width, input_size.width, config.overlap)) {
            const cv::Rect crop = cv::Rect({column.start, row.start}, input_size) & cv::Rect({}, size);
            const cv::Point padding((input_size.width - crop.width) / 2, (input_size.height - crop.height) / 2);
            cv::Mat3b canvas(input_size, cv::Vec3b::all(114));
            resized(crop).copyTo(canvas(cv::Rect(padding, crop.size())));
            callback({canvas, axis_scales, padding - crop.tl(), column, row});
        }
    }
}
