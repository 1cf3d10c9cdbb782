// A TensorRT 10 or 11 execution context as an engine. Header only, C++17.
#ifndef TENSTOW_TENSORRT_HPP
#define TENSTOW_TENSORRT_HPP

#include <NvInferRuntime.h>

#include <algorithm>
#include <cstring>
#include <vector>

#include "tenstow/engine.h"
#include "tenstow/plan.h"

namespace tenstow {

inline constexpr uint32_t tensorrt_alignment = 256;
// Scratch follows the device's own alignment (cudaDeviceProp::textureAlignment), as allocations do.
inline constexpr uint32_t scratch_alignment = 512;

inline nvinfer1::Dims to_dims(const tsw_shape &shape) {
    nvinfer1::Dims dims{};
    dims.nbDims = shape.rank;
    std::copy_n(shape.dims, std::clamp(shape.rank, 0, TSW_MAX_RANK), dims.d);
    return dims;
}

// Fails for dimensions that are not yet known.
inline tsw_status from_dims(const nvinfer1::Dims &dims, tsw_shape *out_shape, tsw_error *error) {
    return tsw_shape_init(out_shape, dims.d, static_cast<size_t>(dims.nbDims), error);
}

// Borrows the context, the stream and `memory`, a CUDA memory on that stream. `run` only enqueues,
// so it can be captured in a CUDA graph; wait with tsw_memory_finish. Call `open` first.
class TensorRtEngine : public tsw_engine, private nvinfer1::IOutputAllocator {
  public:
    TensorRtEngine(nvinfer1::IExecutionContext &context, const tsw_memory &memory,
                   cudaStream_t stream)
        : tsw_engine{&table, 0, 0}, context_(context), memory_(memory), stream_(stream) {}
    TensorRtEngine(const TensorRtEngine &) = delete;
    TensorRtEngine &operator=(const TensorRtEngine &) = delete;

    ~TensorRtEngine() override {
        for (Port &port : ports_) {
            if (port.watched) context_.setOutputAllocator(port.tensor.spec.name, nullptr);
            tsw_memory_free(&memory_, port.grown);
        }
        tsw_memory_free(&memory_, dummy_);
    }

    // Imports the engine's tensors. The outputs named in `allocated` may be left out of the map:
    // they then come from `memory`, which suits those whose size depends on the data.
    tsw_status open(tsw_error *error, const std::vector<const char *> &allocated = {}) {
        if (dummy_.handle) return tsw_error_set(error, TSW_ERR_STATE, "the engine is already open");
        profile = static_cast<uint32_t>(context_.getOptimizationProfile());
        ports_.assign(static_cast<size_t>(context_.getEngine().getNbIOTensors()), Port{});
        for (size_t i = 0; i < ports_.size(); i++)
            if (tsw_status status = import(static_cast<int32_t>(i), ports_[i].tensor, error))
                return status;
        for (Port &port : ports_) {
            port.aliased = aliased_input(port.tensor.spec.name);
            has_aliases_ |= port.aliased != nullptr;
        }
        for (const char *name : allocated) {
            Port *port = find(name);
            if (!port || port->tensor.spec.io != TSW_OUTPUT ||
                port->tensor.device != TSW_DEVICE_CUDA)
                return tsw_error_set(error, TSW_ERR_NOT_FOUND,
                                     "the engine has no output \"%s\" on the GPU", name);
            if (port->aliased) return refuse_alias(*port, error);
            port->tensor.flags = TSW_ENGINE_OPTIONAL;
        }
        if (tsw_status status = check_formats(profile, error)) return status;
        return tsw_memory_allocate(&memory_, tensorrt_alignment, &dummy_, error);
    }

    // Call it before binding. After a switch, the next binding sends everything again.
    tsw_status select_profile(uint32_t index, tsw_error *error) {
        if (index == profile) return TSW_OK;
        int32_t count = context_.getEngine().getNbOptimizationProfiles();
        if (index >= static_cast<uint32_t>(count))
            return tsw_error_set(error, TSW_ERR_NOT_FOUND,
                                 "there is no profile %u: the engine has %d", index, count);
        if (tsw_status status = check_formats(index, error)) return status;
        epoch++;
        if (!context_.setOptimizationProfileAsync(static_cast<int32_t>(index), stream_))
            return tsw_error_set(error, TSW_ERR_ENGINE, "TensorRT refused profile %u", index);
        profile = index;
        return TSW_OK;
    }

  private:
    struct Port {
        tsw_engine_tensor tensor;
        bool bound, watched; // `watched`: TensorRT asks us for its memory, and tells us its shape.
        const Port *aliased; // The input that this output must share its address with.
        tsw_span storage, grown;
        tsw_span spare; // Where this run wrote a bound output whose buffer seemed too small.
        tsw_shape shape;
    };

    static TensorRtEngine &self(tsw_engine *engine) {
        return *static_cast<TensorRtEngine *>(engine);
    }

    Port *find(const char *name) {
        for (Port &port : ports_)
            if (!std::strcmp(port.tensor.spec.name, name)) return &port;
        return nullptr;
    }

    // An operator such as KVCacheUpdate works in place. Older versions cannot say so.
    const Port *aliased_input([[maybe_unused]] const char *output) {
#if NV_TENSORRT_MAJOR * 100 + NV_TENSORRT_MINOR >= 1015
        if (const char *input = context_.getEngine().getAliasedInputTensor(output))
            return find(input);
#endif
        return nullptr;
    }

    static tsw_status refuse_alias(const Port &port, tsw_error *error) {
        return tsw_error_set(error, TSW_ERR_MISMATCH,
                             "output \"%s\" updates \"%s\" in place, so bind both to one buffer",
                             port.tensor.spec.name, port.aliased->tensor.spec.name);
    }

    tsw_status import(int32_t index, tsw_engine_tensor &tensor, tsw_error *error) {
        const nvinfer1::ICudaEngine &engine = context_.getEngine();
        tsw_spec &spec = tensor.spec;
        spec.name = engine.getIOTensorName(index);
        spec.dtype = tsw_dtype_from_code(static_cast<int32_t>(engine.getTensorDataType(spec.name)),
                                         TSW_DTYPE_TENSORRT);
        bool input = engine.getTensorIOMode(spec.name) == nvinfer1::TensorIOMode::kINPUT;
        spec.io = input ? TSW_INPUT : TSW_OUTPUT;
        nvinfer1::Dims dims = engine.getTensorShape(spec.name); // Its -1 is our TSW_ANY.
        spec.rank = dims.nbDims;
        for (int32_t i = 0; i < dims.nbDims; i++) spec.dims[i].extent = dims.d[i];
        bool host = engine.getTensorLocation(spec.name) == nvinfer1::TensorLocation::kHOST;
        tensor.device = host ? TSW_DEVICE_CPU : TSW_DEVICE_CUDA;
        tensor.alignment = tensorrt_alignment;
        has_shape_inputs_ |= input && engine.isShapeInferenceIO(spec.name);
        return tsw_spec_check(&spec, error);
    }

    tsw_status check_formats(uint32_t in_profile, tsw_error *error) const {
        for (const Port &port : ports_)
            if (context_.getEngine().getTensorFormat(port.tensor.spec.name,
                                                     static_cast<int32_t>(in_profile)) !=
                nvinfer1::TensorFormat::kLINEAR)
                return tsw_error_set(error, TSW_ERR_UNSUPPORTED,
                                     "\"%s\" has a format other than linear",
                                     port.tensor.spec.name);
        return TSW_OK;
    }

    // NULL would unbind, so a tensor without bytes gets an address that nothing reads.
    void *address(const Port &port) const {
        if (port.storage.bytes) return tsw_span_address(port.storage);
        return port.tensor.device == TSW_DEVICE_CPU ? host_dummy_ : tsw_span_address(dummy_);
    }

    static uint32_t tensor_count(const tsw_engine *engine) {
        return static_cast<uint32_t>(static_cast<const TensorRtEngine *>(engine)->ports_.size());
    }

    static void describe(const tsw_engine *engine, uint32_t index, tsw_engine_tensor *out_tensor) {
        *out_tensor = static_cast<const TensorRtEngine *>(engine)->ports_[index].tensor;
    }

    static tsw_status set_address(tsw_engine *engine, uint32_t index, const tsw_span *storage,
                                  tsw_error *error) {
        TensorRtEngine &me = self(engine);
        Port &port = me.ports_[index];
        tsw_span next = storage ? *storage : tsw_span{};
        me.outputs_checked_ &=
            port.bound == (storage != nullptr) && port.storage.bytes == next.bytes;
        me.outputs_checked_ &= !me.has_aliases_;
        port.bound = storage != nullptr;
        port.storage = next;
        if (me.context_.setTensorAddress(port.tensor.spec.name,
                                         storage ? me.address(port) : nullptr))
            return TSW_OK;
        return tsw_error_set(error, TSW_ERR_ENGINE, "TensorRT refused its address");
    }

    static tsw_status set_shape(tsw_engine *engine, uint32_t index, const tsw_shape *shape,
                                tsw_error *error) {
        TensorRtEngine &me = self(engine);
        me.outputs_checked_ = false;
        if (me.context_.setInputShape(me.ports_[index].tensor.spec.name, to_dims(*shape)))
            return TSW_OK;
        return tsw_error_set(error, TSW_ERR_ENGINE, "TensorRT refused the shape %s in profile %u",
                             tsw_shape_format(shape).text, me.profile);
    }

    // TensorRT does not know how large an output's buffer is, and a declared shape can be wrong.
    tsw_status check_output(Port &port, tsw_error *error) {
        const tsw_spec &spec = port.tensor.spec;
        bool known = from_dims(context_.getTensorShape(spec.name), &port.shape, nullptr) == TSW_OK;
        bool watch = port.bound ? !known : port.tensor.flags == TSW_ENGINE_OPTIONAL;
        if (watch != port.watched &&
            !context_.setOutputAllocator(spec.name, watch ? this : nullptr))
            return tsw_error_set(error, TSW_ERR_ENGINE, "TensorRT refused an output allocator");
        port.watched = watch;
        if (!port.bound || !known) return TSW_OK;
        return tsw_shape_fits(&port.shape, spec.dtype, port.storage.bytes, error);
    }

    // Now that the shapes are known, an output that does fit goes to the caller's buffer.
    tsw_status empty_spares(tsw_error *error) {
        for (Port &port : ports_) {
            if (!port.watched || !port.spare.bytes) continue;
            const tsw_spec &spec = port.tensor.spec;
            tsw_status status = tsw_shape_fits(&port.shape, spec.dtype, port.storage.bytes, error);
            tsw_span written = port.spare;
            if (!status) status = tsw_shape_bytes(&port.shape, spec.dtype, &written.bytes, error);
            if (!status)
                status = tsw_memory_copy_async(&memory_, port.storage, &memory_, written, error);
            if (status) return tsw_error_prefix(error, status, "output \"%s\"", spec.name);
        }
        return TSW_OK;
    }

    static tsw_status run(tsw_engine *engine, tsw_error *error) {
        TensorRtEngine &me = self(engine);
        for (size_t i = 0; !me.outputs_checked_ && i < me.ports_.size(); i++) {
            Port &port = me.ports_[i];
            if (port.tensor.spec.io != TSW_OUTPUT) continue;
            if (port.aliased && me.address(port) != me.address(*port.aliased))
                return refuse_alias(port, error);
            if (tsw_status status = me.check_output(port, error))
                return tsw_error_prefix(error, status, "output \"%s\"", port.tensor.spec.name);
        }
        // The values of shape tensors can change without any call to us.
        me.outputs_checked_ = !me.has_shape_inputs_;
        me.refusal_.status = TSW_OK;
        me.used_spares_ = false;
        if (me.context_.enqueueV3(me.stream_))
            return me.used_spares_ ? me.empty_spares(error) : TSW_OK;
        if (me.refusal_.status)
            return tsw_error_set(error, me.refusal_.status, "%s", me.refusal_.message);
        return tsw_error_set(error, TSW_ERR_ENGINE,
                             "TensorRT could not enqueue; its logger says why");
    }

    static tsw_status output(tsw_engine *engine, uint32_t index, tsw_tensor *out_view,
                             tsw_error *error) {
        TensorRtEngine &me = self(engine);
        const Port &port = me.ports_[index];
        return tsw_tensor_view(out_view, port.tensor.spec.name, port.tensor.spec.dtype, port.shape,
                               port.tensor.device == TSW_DEVICE_CPU ? nullptr : &me.memory_,
                               port.storage, error);
    }

    // `bytes` may be more than the output needs, and is positive even when that has no elements.
    // So a bound buffer that seems too small is neither replaced nor refused yet.
    void *reallocateOutputAsync(const char *name, void * /*current*/, uint64_t bytes,
                                uint64_t alignment, cudaStream_t /*stream*/) noexcept override {
        Port &port = *find(name);
        port.spare = tsw_span{};
        if (port.bound && bytes <= port.storage.bytes) return address(port);
        if (port.tensor.device == TSW_DEVICE_CPU || port.aliased) {
            tsw_error_set(&refusal_, TSW_ERR_MISMATCH,
                          "output \"%s\" needs %llu bytes but its tensor holds %llu", name,
                          static_cast<unsigned long long>(bytes),
                          static_cast<unsigned long long>(port.storage.bytes));
            return nullptr;
        }
        if (bytes + alignment > port.grown.bytes) {
            tsw_memory_free(&memory_, port.grown);
            if (tsw_memory_allocate(&memory_, bytes + alignment, &port.grown, &refusal_))
                return nullptr;
        }
        auto start = reinterpret_cast<uintptr_t>(tsw_span_address(port.grown));
        tsw_span &given = port.bound ? port.spare : port.storage;
        given = tsw_span_part(port.grown, alignment ? -start % alignment : 0, bytes);
        used_spares_ |= port.bound;
        return tsw_span_address(given);
    }

    void notifyShape(const char *name, const nvinfer1::Dims &dims) noexcept override {
        from_dims(dims, &find(name)->shape, nullptr);
    }

    static constexpr tsw_engine_ops table = {tensor_count, describe, set_address, set_shape,
                                             run,          nullptr,  output,      nullptr,
                                             nullptr,      nullptr,  nullptr};

    alignas(tensorrt_alignment) static inline char host_dummy_[1] = {};
    nvinfer1::IExecutionContext &context_;
    const tsw_memory &memory_;
    cudaStream_t stream_;
    std::vector<Port> ports_;
    tsw_span dummy_{};
    tsw_error refusal_{}; // Why the output allocator last returned NULL.
    bool outputs_checked_ = false, has_shape_inputs_ = false, has_aliases_ = false,
         used_spares_ = false;
};

// A context made with ExecutionContextAllocationStrategy::kUSER_MANAGED, and the turns
// [lower, upper) in which it runs. Contexts whose turns do not overlap must not run together.
struct ScratchUser {
    nvinfer1::IExecutionContext *context;
    int64_t lower, upper;
};

// Plans one scratch buffer for all of `users`, allocates it on `memory` as `*out_scratch`, and
// gives each context its part. Release it once they have all finished.
inline tsw_status share_scratch(const std::vector<ScratchUser> &users, const tsw_memory &memory,
                                tsw_tensor *out_scratch, tsw_error *error) {
    *out_scratch = tsw_tensor{};
    std::vector<tsw_buffer> buffers;
    for (const ScratchUser &user : users) {
        if (user.lower >= user.upper)
            return tsw_error_set(error, TSW_ERR_ARGUMENT, "context %zu has no turn",
                                 buffers.size());
        tsw_buffer &buffer = buffers.emplace_back();
        buffer.lower = user.lower;
        buffer.upper = user.upper;
        buffer.size_bytes =
            static_cast<uint64_t>(user.context->getEngine().getDeviceMemorySizeV2());
    }
    tsw_problem problem{};
    problem.buffers = buffers.data();
    problem.buffer_count = static_cast<uint32_t>(buffers.size());
    problem.alignment = scratch_alignment;
    tsw_plan *plan = nullptr;
    if (tsw_status status = tsw_plan_create(&problem, nullptr, &plan, error)) return status;
    auto bytes = static_cast<int64_t>(tsw_plan_arena_bytes(plan));
    tsw_status status =
        tsw_tensor_allocate(out_scratch, "scratch", TSW_U8, tsw_shape{1, {bytes}}, &memory, error);
    for (size_t i = 0; status == TSW_OK && i < users.size(); i++)
        users[i].context->setDeviceMemoryV2(
            tsw_span_address(tsw_span_part(out_scratch->storage, tsw_plan_offsets(plan)[i], 0)),
            static_cast<int64_t>(buffers[i].size_bytes));
    tsw_plan_destroy(plan);
    return status;
}

} // namespace tenstow
#endif
