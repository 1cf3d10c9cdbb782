// A stand-in for the part of TensorRT's runtime that the adapter uses, over host memory. It
// enforces the rules that TensorRT documents, and a test supplies the network.
#ifndef TENSTOW_TESTS_TENSORRT_STAND_IN_H
#define TENSTOW_TESTS_TENSORRT_STAND_IN_H

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <functional>
#include <map>
#include <string>
#include <vector>

#define NV_TENSORRT_MAJOR 11
#define NV_TENSORRT_MINOR 1

using cudaStream_t = struct Stream *;

namespace nvinfer1 {

struct Dims {
    int32_t nbDims;
    int64_t d[8];
};
enum class DataType : uint8_t { kFLOAT = 0, kINT32 = 3 };
enum class TensorIOMode : uint8_t { kINPUT = 1, kOUTPUT = 2 };
enum class TensorLocation : uint8_t { kDEVICE = 0, kHOST = 1 };
enum class TensorFormat : uint8_t { kLINEAR = 0, kCHW4 = 3 };

class IOutputAllocator {
  public:
    virtual ~IOutputAllocator() = default;
    virtual void *reallocateOutputAsync(const char *name, void *current, uint64_t bytes,
                                        uint64_t alignment, cudaStream_t stream) = 0;
    virtual void notifyShape(const char *name, const Dims &dims) noexcept = 0;
};

class IExecutionContext;

class ICudaEngine {
  public:
    struct Tensor {
        std::string name;
        TensorIOMode mode;
        Dims dims;
        DataType type = DataType::kFLOAT; // Every type here has 4 bytes.
        TensorLocation location = TensorLocation::kDEVICE;
        TensorFormat format = TensorFormat::kLINEAR;
    };
    std::vector<Tensor> tensors;
    std::vector<int64_t> profile_limits = {8}; // The most for any open dimension.
    int64_t scratch_bytes = 0;
    std::map<std::string, std::string> aliases; // From an output to the input that it updates.
    uint64_t output_multiple = 1; // An output allocator is asked for a positive multiple of this.
    bool data_dependent = false;  // The outputs' shapes are known only while running.
    std::function<Dims(const IExecutionContext &)> output_shape;
    std::function<void(IExecutionContext &)> compute;

    const Tensor &at(const char *name) const {
        return *std::find_if(tensors.begin(), tensors.end(),
                             [&](const Tensor &tensor) { return tensor.name == name; });
    }
    int32_t getNbIOTensors() const { return static_cast<int32_t>(tensors.size()); }
    int32_t getNbOptimizationProfiles() const {
        return static_cast<int32_t>(profile_limits.size());
    }
    const char *getIOTensorName(int32_t index) const { return tensors.at(index).name.c_str(); }
    DataType getTensorDataType(const char *name) const { return at(name).type; }
    TensorIOMode getTensorIOMode(const char *name) const { return at(name).mode; }
    Dims getTensorShape(const char *name) const { return at(name).dims; }
    TensorLocation getTensorLocation(const char *name) const { return at(name).location; }
    TensorFormat getTensorFormat(const char *name, int32_t) const { return at(name).format; }
    bool isShapeInferenceIO(const char *name) const {
        return at(name).location == TensorLocation::kHOST;
    }
    const char *getAliasedInputTensor(const char *name) const {
        return aliases.count(name) ? aliases.at(name).c_str() : nullptr;
    }
    int64_t getDeviceMemorySizeV2() const { return scratch_bytes; }
};

class IExecutionContext {
  public:
    explicit IExecutionContext(const ICudaEngine &engine) : engine_(engine) {}
    std::map<std::string, void *> addresses;
    std::map<std::string, Dims> shapes;
    std::map<std::string, IOutputAllocator *> allocators;
    char *scratch = nullptr;
    int setter_calls = 0;

    const ICudaEngine &getEngine() const { return engine_; }
    int32_t getOptimizationProfile() const { return profile_; }

    bool setOptimizationProfileAsync(int32_t index, cudaStream_t) {
        if (index < 0 || index >= engine_.getNbOptimizationProfiles()) return false;
        profile_ = index;
        addresses.clear();
        shapes.clear();
        return true;
    }

    bool setTensorAddress(const char *name, void *data) {
        setter_calls++;
        if (reinterpret_cast<uintptr_t>(data) % 256) return false;
        addresses[name] = data;
        return true;
    }

    bool setInputShape(const char *name, const Dims &dims) {
        setter_calls++;
        const ICudaEngine::Tensor &tensor = engine_.at(name);
        if (tensor.mode != TensorIOMode::kINPUT || dims.nbDims != tensor.dims.nbDims) return false;
        for (int32_t i = 0; i < dims.nbDims; i++)
            if (tensor.dims.d[i] < 0 ? dims.d[i] > engine_.profile_limits[profile_]
                                     : dims.d[i] != tensor.dims.d[i])
                return false;
        shapes[name] = dims;
        return true;
    }

    bool setOutputAllocator(const char *name, IOutputAllocator *allocator) {
        allocators[name] = allocator;
        return engine_.at(name).mode == TensorIOMode::kOUTPUT;
    }

    void setDeviceMemoryV2(void *memory, int64_t bytes) {
        bool usable =
            bytes >= engine_.scratch_bytes && reinterpret_cast<uintptr_t>(memory) % 512 == 0;
        scratch = usable ? static_cast<char *>(memory) : nullptr;
    }

    Dims getTensorShape(const char *name) const {
        bool known = inputs_ready() && !engine_.data_dependent;
        return known ? engine_.output_shape(*this) : engine_.at(name).dims;
    }

    bool enqueueV3(cudaStream_t stream) {
        if (!inputs_ready() || (engine_.scratch_bytes && !scratch)) return false;
        std::map<std::string, void *> as_set = addresses;
        bool placed = place_outputs(stream);
        if (placed) engine_.compute(*this);
        addresses = as_set;
        return placed;
    }

  private:
    bool inputs_ready() const {
        return std::all_of(engine_.tensors.begin(), engine_.tensors.end(), [&](const auto &tensor) {
            return tensor.mode == TensorIOMode::kOUTPUT ||
                   (shapes.count(tensor.name) && addresses.count(tensor.name) &&
                    addresses.at(tensor.name));
        });
    }

    bool place_outputs(cudaStream_t stream) {
        Dims dims = engine_.output_shape(*this);
        uint64_t bytes = 4;
        for (int32_t i = 0; i < dims.nbDims; i++) bytes *= dims.d[i];
        uint64_t multiple = engine_.output_multiple;
        uint64_t asked = std::max<uint64_t>((bytes + multiple - 1) / multiple, 1) * multiple;
        for (const ICudaEngine::Tensor &tensor : engine_.tensors) {
            if (tensor.mode == TensorIOMode::kINPUT) continue;
            void *&address = addresses[tensor.name];
            if (IOutputAllocator *allocator = allocators[tensor.name]) {
                address = allocator->reallocateOutputAsync(tensor.name.c_str(), address, asked,
                                                           1024, stream);
                if (address) allocator->notifyShape(tensor.name.c_str(), dims);
            } else if (engine_.data_dependent) {
                return false;
            }
            if (!address) return false;
        }
        return true;
    }

    const ICudaEngine &engine_;
    int32_t profile_ = 0;
};

} // namespace nvinfer1
#endif
