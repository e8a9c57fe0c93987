// Choosing the scale for an image of an unfamiliar size: inference/scale_search.py, in C++.
#pragma once

#include "detector.hpp"

// Return the candidates at the scale that suits `image`. For a familiar size, that is the model's own.
Candidates search_scale(const Model& model, const cv::Mat3b& image, float confidence_threshold);
