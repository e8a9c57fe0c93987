// Drawing detections: inference/drawing.py, in C++.
#pragma once

#include "detector.hpp"

// Return a copy of `image` with a box and a caption for each detection.
cv::Mat3b draw_boxes(const cv::Mat3b& image, const std::vector<Detection>& detections,
                     const std::vector<std::string>& names);
