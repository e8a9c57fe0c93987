// Converting an image to network inputs: ops/letterbox.py and ops/tiling.py, in C++.
#pragma once

#include <functional>
#include <limits>

#include "model.hpp"

inline constexpr double infinity = std::numeric_limits<double>::infinity();

// A tile along one axis: its start in the resized image, and its valid region in tile pixels.
struct Span {
    int start = 0;
    double valid_start = -infinity, valid_end = infinity;
};

// One network input.
struct Tile {
    cv::Mat3b image;
    cv::Point2d scale, shift;  // tile point = source point * scale + shift
    Span column, row;

    // Whether `center` is in the valid region. A box centered outside it belongs to a neighboring tile.
    bool contains_center(cv::Point2d center) const;
    cv::Point2d to_source(cv::Point2d point) const;
};

// Call `callback` with each of the tiles that cover `image`.
void for_each_tile(const cv::Mat3b& image, const ResizeConfig& config,
                   const std::function<void(const Tile&)>& callback);
