// A comgr 3 that compiles nothing. Its preprocessor answers LLVM_MAJOR, and it counts its actions.
#define SUCCEEDS(name) int amd_comgr_##name(void) { return 0; }
enum { SOURCE = 1 };

static const char answer[] = "llvm_major " LLVM_MAJOR;
int actions_run;

SUCCEEDS(create_action_info)
SUCCEEDS(action_info_set_isa_name)
SUCCEEDS(action_info_set_language)
SUCCEEDS(action_info_set_logging)
SUCCEEDS(action_info_set_option_list)
SUCCEEDS(create_data)
SUCCEEDS(set_data)
SUCCEEDS(set_data_name)
SUCCEEDS(create_data_set)
SUCCEEDS(data_set_add)
SUCCEEDS(action_data_get_data)

void amd_comgr_get_version(long *major, long *minor) {
  *major = 3;
  *minor = 0;
}

int amd_comgr_do_action(void) {
  actions_run++;
  return 0;
}

int amd_comgr_action_data_count(long set, int kind, long *count) {
  *count = kind == SOURCE;
  return 0;
}

int amd_comgr_get_data(long data, long *size, char *bytes) {
  *size = sizeof answer - 1;
  for (long n = 0; bytes && n < *size; n++) bytes[n] = answer[n];
  return 0;
}
