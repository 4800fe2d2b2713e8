producer: flydsl
source: attention/prefill.py
builder: build
import_path: [..]
reference: ../attention/prefill_cases.py
targets: [gfx11-generic, gfx12-generic]

name: "sdpa_rdna_{dtype}_d{head_dim}{causal}{has_bias}"
labels:
  causal: {0: "", 1: _causal}
  has_bias: {0: "", 1: _bias}
instances:
  - {dtype: [bf16, f16], head_dim: [64, 128, 256], causal: [0, 1], has_bias: [0, 1]}

kernels:
  - symbol: sdpa_kernel_0
    arguments:
      q: ptr
      q_layout: &tokens
        {batch: i32, tokens: i32, heads: i32, features: i32, batch_stride: i64, token_stride: i64, head_stride: i64}
      k: ptr
      k_layout: *tokens
      v: ptr
      v_layout: *tokens
      bias: ptr
      bias_layout:
        {batch: i32, heads: i32, queries: i32, keys: i32, batch_stride: i64, head_stride: i64, query_stride: i64}
      o: ptr
      o_layout: *tokens
      lse: ptr
      lse_layout: {batch: i32, heads: i32, queries: i32, batch_stride: i64, head_stride: i64}
      scale: f32
      causal_offset: i32
      store_lse: i32
spills: {vgpr: 0, sgpr: 0}
grid_rule: query_blocks_by_heads_by_batch

# Not upstream's engine, whose arguments differ: a provider needs native code that matches these.
engine:
  name: krepro:sdpa_rdna
  symbols: krepro.sdpa_rdna
