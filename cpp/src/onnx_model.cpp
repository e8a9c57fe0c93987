// The ONNX Runtime backend.
#include <onnxruntime_cxx_api.h>

#include <algorithm>
#include <memory>
#include <stdexcept>

#include "model.hpp"

namespace {

Ort::SessionOptions create_session_options(bool use_cuda) {
    Ort::SessionOptions options;
    if (use_cuda) {
        const auto providers = Ort::GetAvailableProviders();
        if (std::ranges::find(providers, "CUDAExecutionProvider") == providers.end()) {
            throw std::runtime_error("This ONNX Runtime has no CUDA. Select its CUDA build in cpp/environment.yml.");
        }
        options.AppendExecutionProvider_CUDA(OrtCUDAProviderOptions{});
    }
    return options;
}

struct Runtime {
    Runtime(const std::filesystem::path& path, bool use_cuda) {
        environment.DisableTelemetryEvents();
        session = Ort::Session(environment, path.c_str(), create_session_options(use_cuda));  // c_str is wide on Windows
    }
    Ort::Env environment{ORT_LOGGING_LEVEL_ERROR};  // declared first, so that it outlives the session
    Ort::Session session{nullptr};
};

}  // namespace

Model load_model(const std::filesystem::path& path, bool use_cuda) {
    const auto runtime = std::make_shared<Runtime>(path, use_cuda);
    Ort::Session& session = runtime->session;
    Ort::AllocatorWithDefaultOptions allocator;
    const auto entry = session.GetModelMetadata().LookupCustomMetadataMapAllocated(metadata_key, allocator);
    Metadata metadata = parse_metadata(entry ? entry.get() : "");

    // Copy the names: the pointers dangle once the temporary owners are destroyed.
    const std::string input_name = session.GetInputNameAllocated(0, allocator).get();
    const std::string output_name = session.GetOutputNameAllocated(0, allocator).get();
    const auto input_shape = session.GetInputTypeInfo(0).GetTensorTypeAndShapeInfo().GetShape();
    if (input_shape.size() != 4) {
        throw std::runtime_error(
            cv::format("Expected a 4-D input, got %zu-D. Export without --nms.", input_shape.size()));
    }

    if (input_shape[2] < 0) metadata.resize.minimal_stride = metadata.stride;  // a dynamic axis is declared as -1

    return {metadata, [=](std::vector<float>& planes, cv::Size size) {
                const std::vector<int64_t> shape{std::max<int64_t>(input_shape[0], 1), 3, size.height, size.width};
                planes.resize(shape[0] * 3 * size.area());  // a fixed batch is padded with zeros
                const auto memory = Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault);
                const auto input =
                    Ort::Value::CreateTensor(memory, planes.data(), planes.size(), shape.data(), shape.size());
                const char* input_names[] = {input_name.c_str()};
                const char* output_names[] = {output_name.c_str()};
                auto outputs = runtime->session.Run(Ort::RunOptions{}, input_names, &input, 1, output_names, 1);
                const auto output_shape = outputs[0].GetTensorTypeAndShapeInfo().GetShape();
                float* predictions = outputs[0].GetTensorMutableData<float>();
                return cv::Mat1f(int(output_shape.at(1)), int(output_shape.at(2)), predictions).clone();
            }};
}
