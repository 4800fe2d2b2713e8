// A stand-in for HIP's library. It forwards each call to double.py, which runs in the Python
// process that has loaded this library.

int PyGILState_Ensure(void), PyRun_SimpleString(const char *);
void PyGILState_Release(int), *PyImport_ImportModule(const char *);
void *PyObject_CallMethod(void *, const char *, const char *, ...);
long PyLong_AsLong(void *);

static long forward(const char *name, const long *words) {
  int state = PyGILState_Ensure();
  static void *module;
  if (!module) {
    PyRun_SimpleString("import sys; sys.path += " PATHS);
    module = PyImport_ImportModule("double");
  }
  long status = PyLong_AsLong(PyObject_CallMethod(module, "call", "sl", name, words));
  PyGILState_Release(state);
  return status;
}

#define FUNCTION(name)                                                                                \
  long name(long a, long b, long c, long d, long e, long f, long g, long h, long i, long j, long k) { \
    return forward(#name, (long[]){a, b, c, d, e, f, g, h, i, j, k});                                 \
  }
FUNCTION(hipGetErrorName) FUNCTION(hipGetDeviceCount) FUNCTION(hipGetDevicePropertiesR0600)
FUNCTION(hipMalloc) FUNCTION(hipFree) FUNCTION(hipMemcpy) FUNCTION(hipDeviceSynchronize)
FUNCTION(hipModuleLoadData) FUNCTION(hipModuleGetFunction) FUNCTION(hipModuleLaunchKernel)
FUNCTION(hipEventCreate) FUNCTION(hipEventRecord) FUNCTION(hipEventSynchronize) FUNCTION(hipEventElapsedTime)
