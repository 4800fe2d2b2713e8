producer: flydsl
source: attention/decode.py
builder: build
import_path: [..]
reference: ../attention/decode_cases.py
targets: [gfx90a, gfx942, gfx950]

name: "sdpa_cdna_decode_{dtype}_d{head_dim}{causal}{has_bias}"
labels:
  causal: {0: "", 1: _causal}
  has_bias: {0: "", 1: _bias}
instances:
  - {dtype: [bf16, f16], head_dim: [64, 128, 256], causal: [0, 1], has_bias: [0, 1]}

kernels:
  - symbol: sdpa_decode_kernel_0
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
      partial_o: ptr
      partial_o_layout: &partial_o {rows: i32, splits: i32, features: i32, row_stride: i64, split_stride: i64}
      partial_lse: ptr
      partial_lse_layout: &partial_lse {rows: i32, splits: i32, row_stride: i64}
      scale: f32
      causal_offset: i32
  - symbol: sdpa_decode_merge_kernel_1
    role: merge
    arguments:
      partial_o: ptr
      partial_o_layout: *partial_o
      partial_lse: ptr
      partial_lse_layout: *partial_lse
      o: ptr
      o_layout: *tokens
      lse: ptr
      lse_layout: {batch: i32, heads: i32, queries: i32, batch_stride: i64, head_stride: i64}
      store_lse: i32
spills: {vgpr: 0, sgpr: 0}
grid_rule: splits_by_row_tiles_by_batch

# Not upstream's engine, whose arguments differ: a provider needs native code that matches these.
engine:
  name: krepro:sdpa_cdna_decode
  symbols: krepro.sdpa_cdna_decode
