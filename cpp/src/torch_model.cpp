// The libtorch backend. The file holds machine code, which the loader unpacks and links into this program.
#include <ATen/ops/from_blob.h>
#include <c10/core/InferenceMode.h>
#include <torch/csrc/inductor/aoti_package/model_package_loader.h>

#include <memory>
#include <stdexcept>

#include "images.hpp"
#include "model.hpp"

Model load_model(const std::filesystem::path& path, bool use_cuda) {
    if (use_cuda) throw std::runtime_error("A .pt2 export runs on the CPU. For CUDA, use detect-onnx.");
    std::shared_ptr<torch::inductor::AOTIModelPackageLoader> package;
    try {
        package = std::make_shared<torch::inductor::AOTIModelPackageLoader>(to_utf8(path));
    } catch (const std::exception&) {
        throw std::runtime_error("The file is corrupt, or is not a .pt2 package for this computer and this libtorch.");
    }
    const Metadata metadata = parse_metadata(package->get_metadata()[metadata_key]);

    return {metadata, [=](std::vector<float>& planes, cv::Size size) {
                const c10::InferenceMode inference_mode;
                const at::Tensor input = at::from_blob(planes.data(), {1, 3, size.height, size.width});
                const at::Tensor output = package->run({input}).at(0)[0].contiguous();
                return cv::Mat1f(int(output.size(0)), int(output.size(1)), output.data_ptr<float>()).clone();
            }};
}
