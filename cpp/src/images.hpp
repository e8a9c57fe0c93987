// Reading and writing image files. OpenCV's imread and imwrite cannot take Windows' wide paths, so streams do.
#pragma once

#include <filesystem>
#include <opencv2/core.hpp>
#include <string>
#include <vector>

// Return `source` itself if it is a file, or every image under it, sorted.
std::vector<std::filesystem::path> find_images(const std::filesystem::path& source);

// Return each frame or page as 8-bit BGR, EXIF-rotated, with any transparency composited on white.
std::vector<cv::Mat3b> read_frames(const std::filesystem::path& path);

// Throws if `path` exists.
void write_jpeg(const std::filesystem::path& path, const cv::Mat3b& image);

std::string to_utf8(const std::filesystem::path& path);
