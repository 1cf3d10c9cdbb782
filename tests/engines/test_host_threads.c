// A program that uses ONNX Runtime itself, beside its runners.
#include <dlfcn.h>
#include <onnxruntime_c_api.h>
#include <pthread.h>
#include <stdatomic.h>

#include "support/chain_model.h"
#include "tenstow/runner.h"

static chain_model file;
static const OrtApi *api;
static OrtMemoryInfo *memory;
static atomic_int allocations, messages;
static atomic_bool stop;

static void check(OrtStatus *failure) {
    if (failure) fail_msg("%s", api->GetErrorMessage(failure));
}

static void *allocate(OrtAllocator *allocator, size_t bytes) {
    (void)allocator;
    allocations++;
    return aligned_alloc(64, (bytes + 127) / 64 * 64);
}

static void release(OrtAllocator *allocator, void *block) {
    (void)allocator;
    free(block);
}

static const OrtMemoryInfo *describe(const OrtAllocator *allocator) {
    (void)allocator;
    return memory;
}

static void note(void *context, OrtLoggingLevel level, const char *category, const char *id,
                 const char *place, const char *text) {
    (void)context, (void)level, (void)category, (void)id, (void)place, (void)text;
    messages++;
}

static tsw_runner *open_and_run(void) {
    tsw_runner *runner;
    if (tsw_runner_open(file.path, &(tsw_runner_options){.threads = 1}, &runner, NULL) ||
        tsw_runner_fill_inputs(runner, &(tsw_extent){"batch", 8}, 1, 0, NULL) ||
        tsw_runner_run(runner, NULL))
        abort();
    return runner;
}

static void *open_until_stopped(void *context) {
    while (!stop) tsw_runner_destroy(open_and_run());
    return context;
}

// With the environment's allocator and its thread pools.
static OrtSession *load_session(OrtEnv *environment) {
    OrtSessionOptions *options;
    OrtSession *session;
    check(api->CreateSessionOptions(&options));
    check(api->DisablePerSessionThreads(options));
    check(api->AddSessionConfigEntry(options, "session.use_env_allocators", "1"));
    check(api->CreateSession(environment, file.path, options, &session));
    api->ReleaseSessionOptions(options);
    return session;
}

static void run_session(OrtSession *session) {
    float x[4] = {1, 2, 3, 4}, *y;
    OrtValue *input, *output = NULL;
    int before = allocations;
    check(api->CreateTensorWithDataAsOrtValue(memory, x, sizeof x, (int64_t[]){1, 4}, 2,
                                              ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT, &input));
    check(api->Run(session, NULL, (const char *[]){"x"}, (const OrtValue *[]){input}, 1,
                   (const char *[]){"y"}, 1, &output));
    check(api->GetTensorMutableData(output, (void **)&y));
    assert_true(y[3] == 8 && allocations > before);
    api->ReleaseValue(input);
    api->ReleaseValue(output);
}

TEST(the_host_keeps_its_logger_thread_pools_and_allocator) {
    enum { SESSIONS = 40 };
    tsw_runner *first = open_and_run(); // Before the host has made its environment.
    OrtThreadingOptions *pools;
    OrtEnv *environment;
    OrtAllocator allocator = {
        .version = ORT_API_VERSION, .Alloc = allocate, .Free = release, .Info = describe};
    check(api->CreateCpuMemoryInfo(OrtDeviceAllocator, OrtMemTypeDefault, &memory));
    check(api->CreateThreadingOptions(&pools));
    check(api->SetGlobalIntraOpNumThreads(pools, 1));
    check(api->SetGlobalInterOpNumThreads(pools, 1));
    check(api->CreateEnvWithCustomLoggerAndGlobalThreadPools(note, NULL, ORT_LOGGING_LEVEL_INFO,
                                                             "host", pools, &environment));
    check(api->RegisterAllocator(environment, &allocator));
    int heard = messages;
    tsw_runner_destroy(open_and_run());
    assert_true(allocations == 0 && messages == heard);

    pthread_t loader;
    OrtSession *sessions[SESSIONS];
    pthread_create(&loader, NULL, open_until_stopped, NULL);
    for (int i = 0; i < SESSIONS; i++) sessions[i] = load_session(environment);
    stop = true;
    pthread_join(loader, NULL);
    tsw_runner_destroy(first);
    assert_true(messages > heard);
    for (int i = 0; i < SESSIONS; i++) {
        run_session(sessions[i]);
        api->ReleaseSession(sessions[i]);
    }
    api->ReleaseEnv(environment);
    api->ReleaseThreadingOptions(pools);
    api->ReleaseMemoryInfo(memory);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_host_keeps_its_logger_thread_pools_and_allocator),
    };
    // As if it were linked.
    const OrtApiBase *(*get_base)(void);
    *(void **)&get_base =
        dlsym(dlopen("libonnxruntime.so.1", RTLD_NOW | RTLD_GLOBAL), "OrtGetApiBase");
    api = get_base()->GetApi(ORT_API_VERSION);
    file = chain_model_save(1);
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    unlink(file.path);
    return failed;
}
